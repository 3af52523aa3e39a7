//! Jobs' files and logs.
