"""What runs beside torch. It is loaded by its location, so its imports are relative."""
