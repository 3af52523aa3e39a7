//! Users, institutions, keys and tokens.
