"""What the areas of the package share. Nothing here is public unless `notatrandom` exports it."""
