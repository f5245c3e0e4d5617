"""`relion_mc motioncor2`, and the flags of MotionCor2 and MotionCor3."""
