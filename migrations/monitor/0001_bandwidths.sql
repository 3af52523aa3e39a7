-- What each site has configured.
CREATE TABLE declared_bandwidths (
    bes text PRIMARY KEY,
    bits_per_second bigint NOT NULL CHECK (bits_per_second > 0)
);
