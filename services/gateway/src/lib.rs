//! The one public port.
