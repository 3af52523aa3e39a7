//! The values that one of a sweep's parameters takes.

use crate::text::{Invalid, invalid};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Series {
    Values(Vec<String>),
    Loop(Loop),
}

impl Series {
    pub fn count(&self) -> u32 {
        match self {
            Self::Values(values) => values.len().try_into().unwrap_or(u32::MAX),
            Self::Loop(numbers) => numbers.steps - numbers.skipped.len() as u32,
        }
    }

    pub(super) fn value(&self, position: u32) -> String {
        match self {
            Self::Values(values) => values[position as usize].clone(),
            Self::Loop(numbers) => {
                let skipped = numbers.kept_before.partition_point(|kept| *kept <= position);
                numbers.text(numbers.at(position + skipped as u32))
            }
        }
    }
}

/// Evenly spaced numbers. Fractions are whole multiples of a power of ten, so that no rounding error builds up.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Loop {
    start: i128,
    step: i128,
    exponent: Option<i32>,
    steps: u32,
    /// The steps that are exceptions, in order.
    skipped: Vec<u32>,
    /// For each of those, how many earlier steps are not.
    kept_before: Vec<u32>,
}

impl Loop {
    /// With an `exponent`, all these count units of that power of ten, and values are written with a decimal point.
    pub fn new(
        start: i128,
        end: i128,
        step: i128,
        exceptions: &[i128],
        exponent: Option<i32>,
    ) -> Result<Self, Invalid> {
        let is_huge = |number: &i128| number.unsigned_abs() > 10u128.pow(36);
        if [start, end, step].iter().any(is_huge) || exponent.is_some_and(|exponent| exponent.unsigned_abs() > 400) {
            return Err(invalid!("a loop's numbers may span at most 36 digits"));
        }
        if step == 0 {
            return Err(invalid!("a step of zero never reaches the end; give another"));
        }
        if (end - start).signum() == -step.signum() {
            return Err(invalid!("the step leads away from the end; change its sign, or swap start and end"));
        }
        let steps = (end - start) / step + 1;
        let offsets = exceptions.iter().filter(|number| !is_huge(number)).map(|number| number - start);
        let mut skipped: Vec<i128> =
            offsets.filter(|by| by % step == 0).map(|by| by / step).filter(|at| (0..steps).contains(at)).collect();
        skipped.sort_unstable();
        skipped.dedup();
        super::within_limit((steps - skipped.len() as i128).try_into().unwrap_or(u64::MAX))?;
        let skipped: Vec<u32> = skipped.into_iter().map(|at| at as u32).collect();
        let kept_before = (0..).zip(&skipped).map(|(earlier, at)| at - earlier).collect();
        Ok(Self { start, step, exponent, steps: steps as u32, skipped, kept_before })
    }

    /// Start, end and step.
    pub fn bounds(&self) -> [i128; 3] {
        [self.start, self.at(self.steps - 1), self.step]
    }

    pub fn exceptions(&self) -> impl Iterator<Item = i128> {
        self.skipped.iter().map(|step| self.at(*step))
    }

    pub fn exponent(&self) -> Option<i32> {
        self.exponent
    }

    fn at(&self, step: u32) -> i128 {
        self.start + self.step * i128::from(step)
    }

    /// One of its numbers as a member gets it: `7`, or with an exponent `7.0` or `0.25`.
    pub fn text(&self, units: i128) -> String {
        let Some(exponent) = self.exponent else { return units.to_string() };
        let decimals = (-exponent).max(0) as usize;
        let zeros = "0".repeat(if units == 0 { 0 } else { exponent.max(0) as usize });
        let digits = format!("{:0width$}{zeros}", units.unsigned_abs(), width = decimals + 1);
        let (whole, fraction) = digits.split_at(digits.len() - decimals);
        format!("{}{whole}.{:0<1}", if units < 0 { "-" } else { "" }, fraction.trim_end_matches('0'))
    }
}
