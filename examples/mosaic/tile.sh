#!/bin/sh
# usage: tile.sh NUMBER RA DEC. Makes a noisy image whose background is ten times its number.
set -eu
cat >tile.hdr <<HEADER
SIMPLE  = T
BITPIX  = -64
NAXIS   = 2
NAXIS1  = 200
NAXIS2  = 200
CTYPE1  = 'RA---TAN'
CTYPE2  = 'DEC--TAN'
CRVAL1  = $2
CRVAL2  = $3
CRPIX1  = 100.5
CRPIX2  = 100.5
CDELT1  = -0.0005
CDELT2  = 0.0005
EQUINOX = 2000
END
HEADER
level=$(($1 * 10))
mMakeImg -n 0.1 -b $level $level $level $level tile.hdr "raw$1.fits"
