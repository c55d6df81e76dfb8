package home

// Given returns the value of a variable, or of the file that the variable with _FILE names, or "".
func Given(variable string) (string, error) { return given(variable, "") }
