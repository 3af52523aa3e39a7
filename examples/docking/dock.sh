#!/bin/sh
# One member of the sweep: docks the ligand once, with its index as the seed. A seed always gives the same pose.
exec vina --config conf.txt --cpu 1 --exhaustiveness 1 --max_evals 100000 \
  --seed "$COOP_TASK_ID" --out "pose_$COOP_TASK_ID.pdbqt"
