#!/usr/bin/env bash
# One run that outlives time limits and preemption: sbatch scripts/slurm.sh
# Edit the resources, the environment and the settings. docs/cluster.md explains each part.
#SBATCH --job-name=ppo-db
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --cpus-per-task=8
#SBATCH --gpus-per-node=2
#SBATCH --mem-per-cpu=1G
#SBATCH --time=24:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

# module load openmpi
# source /path/to/venv/bin/activate
OUT=${OUT:-runs/montezuma-0}

srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --cpu-bind=cores --kill-on-bad-exit=0 --wait=30 \
    ppo-db train --out "$OUT" --resume --env MontezumaRevenge --preset paper --total-envs 128 --device gpu "$@"
status=$?

if [ "$status" -eq 75 ]; then  # Stopped and saved, with steps still to go.
    exec scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
