//! Not written yet.

use gridcoop_model::{Invalid, Sweep};

use crate::v1;

impl From<&Sweep> for v1::Sweep {
    fn from(_: &Sweep) -> Self {
        Self {}
    }
}

impl TryFrom<v1::Sweep> for Sweep {
    type Error = Invalid;

    fn try_from(_: v1::Sweep) -> Result<Self, Invalid> {
        Ok(Self::default())
    }
}
