"""AMD GPUs, through ROCm's own libraries."""
