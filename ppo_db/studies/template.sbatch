#!/bin/bash
#SBATCH --job-name=ppo-db
#SBATCH --array=0-{{last_task}}
#SBATCH --output={{log}}
#SBATCH --open-mode=append
#SBATCH --requeue
#SBATCH --time=24:00:00
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=16G
##SBATCH --partition=NAME
# Arrays whose runs need a GPU request one with --gres=gpu:1. A request here replaces that, in every array:
##SBATCH --gres=gpu:1
set -euo pipefail

# Load your site's modules here.

{{select_run}}

# "$@" now holds this task's run. Keep --max-time below --time: the run then saves, exits with 75 and is requeued.
# For several ranks, raise --ntasks and start the command with srun.
status=0
{{python}} -m ppo_db train "$@" --max-time 23:45:00 || status=$?
if [ "$status" -eq 75 ]; then
  scontrol requeue "${SLURM_ARRAY_JOB_ID}_${SLURM_ARRAY_TASK_ID}"
fi
exit "$status"
