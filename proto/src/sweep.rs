//! Sweeps. They come off the wire through the model's constructors, which check them.

use gridcoop_model::{Axis, Invalid, Level, Loop, Series, Sweep};

use crate::v1;

impl From<&Sweep> for v1::Sweep {
    fn from(sweep: &Sweep) -> Self {
        Self { defaults: sweep.defaults().into(), levels: sweep.levels().iter().map(wire_level).collect() }
    }
}

fn wire_level(level: &Level) -> v1::SweepLevel {
    let axes = level.axes().iter().map(wire_axis).collect();
    v1::SweepLevel { axes, nested: level.nested().iter().map(wire_level).collect() }
}

fn wire_axis(axis: &Axis) -> v1::SweepAxis {
    let placeholders = axis.placeholders.clone();
    match &axis.series {
        Series::Values(values) => v1::SweepAxis { placeholders, values: values.clone(), numbers: None },
        Series::Loop(numbers) => {
            let [start, end, step] = numbers.bounds().map(|number| number.to_string());
            let exceptions = numbers.exceptions().map(|number| number.to_string()).collect();
            let numbers = Some(v1::SweepLoop { start, end, step, exceptions, exponent: numbers.exponent() });
            v1::SweepAxis { placeholders, values: Vec::new(), numbers }
        }
    }
}

impl TryFrom<v1::Sweep> for Sweep {
    type Error = Invalid;

    fn try_from(sweep: v1::Sweep) -> Result<Self, Invalid> {
        Self::new(sweep.defaults, levels(sweep.levels)?)
    }
}

fn levels(wire: Vec<v1::SweepLevel>) -> Result<Vec<Level>, Invalid> {
    let level = |level: v1::SweepLevel| {
        Level::new(level.axes.into_iter().map(axis).collect::<Result<_, _>>()?, levels(level.nested)?)
    };
    wire.into_iter().map(level).collect()
}

fn axis(v1::SweepAxis { placeholders, values, numbers }: v1::SweepAxis) -> Result<Axis, Invalid> {
    let number = |text: &String| text.parse::<i128>().map_err(|_| Invalid("a sweep's loop needs whole numbers".into()));
    let series = match numbers {
        None if values.iter().any(|value| value.contains('\0')) => {
            return Err(Invalid("a sweep's value holds a NUL character, which no program can receive".into()));
        }
        None => Series::Values(values),
        Some(v1::SweepLoop { start, end, step, exceptions, exponent }) => {
            let exceptions = exceptions.iter().map(number).collect::<Result<Vec<_>, _>>()?;
            Series::Loop(Loop::new(number(&start)?, number(&end)?, number(&step)?, &exceptions, exponent)?)
        }
    };
    Ok(Axis { placeholders, series })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_crosses_the_wire_and_a_broken_one_does_not() {
        let numbers = Series::Loop(Loop::new(9, -4, -3, &[3], Some(-1)).unwrap());
        let inner = Level::new(vec![Axis { placeholders: vec![1], series: numbers }], vec![]).unwrap();
        let outer = Axis { placeholders: vec![0], series: Series::Values(vec!["a".into()]) };
        let sweep = Sweep::new(vec![String::new(); 2], vec![Level::new(vec![outer], vec![inner]).unwrap()]).unwrap();
        assert_eq!(v1::Sweep::from(&sweep).try_into(), Ok(sweep.clone()));
        let faults: [fn(&mut v1::Sweep); 4] = [
            |wire| wire.defaults.truncate(1),
            |wire| wire.levels.clear(),
            |wire| wire.levels[0].axes[0].values.clear(),
            |wire| wire.levels[0].nested[0].axes[0].numbers.as_mut().unwrap().end = "-99999999999".into(),
        ];
        for fault in faults {
            let mut wire = v1::Sweep::from(&sweep);
            fault(&mut wire);
            assert!(Sweep::try_from(wire).is_err());
        }
    }
}
