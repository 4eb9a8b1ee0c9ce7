"""The bits that the detector sets for each bus in each frame. Plain integers, for the compiled loops."""

NIL = 1e-6  # a magnitude up to this, in any unit, is zero

PHASE_MASKED = (1, 2, 4)  # the value of phase A, B or C was not used
FLAGGED = 1 << 3  # the device says that its data is invalid
MISSING = 1 << 4
ZERO = 1 << 5
OUT_OF_RANGE = 1 << 6
REPEATED = 1 << 7  # a noisy channel gave the same value again
FROZEN = 1 << 8  # and has done so for too long to be chance
CLOCK_UNLOCKED = 1 << 9
SUSPECT = 1 << 10  # it jumped and no other bus stirred; the next frame decides
AFTER_SPIKE = 1 << 11  # the frame before this one was a spike
# These two are set later, by the quality tracker.
DEAD_PHASE = 1 << 12  # zero on some phases, while another is well
SWAPPED = 1 << 13

ANGLE_UNUSABLE = FLAGGED | ZERO | OUT_OF_RANGE | REPEATED | CLOCK_UNLOCKED | SUSPECT
