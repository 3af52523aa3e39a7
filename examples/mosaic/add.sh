#!/bin/sh
#SBATCH --time=10
set -eu
mImgtbl corrected corrected.tbl
mAdd -p corrected corrected.tbl mosaic.hdr mosaic.fits
mViewer -gray mosaic.fits min max -out mosaic.png
