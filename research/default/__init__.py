"""What the default model learns from after its distillation, and how it is scored."""
