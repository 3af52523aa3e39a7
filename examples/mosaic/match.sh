#!/bin/sh
#SBATCH --time=10
# Brings the images' backgrounds to one level, by comparing them where they overlap.
set -eu
mkdir projected differences corrected
cp projected*.fits projected
mImgtbl projected projected.tbl
mOverlaps projected.tbl overlaps.tbl
mDiffFitExec -p projected overlaps.tbl mosaic.hdr differences fits.tbl
mBgModel projected.tbl fits.tbl corrections.tbl
mBgExec -p projected projected.tbl corrections.tbl corrected
rm -r projected differences
