"""Using covey from unchanged scikit-learn code, and checking what that gains."""
