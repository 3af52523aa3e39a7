//! Available bandwidth to each BES.
