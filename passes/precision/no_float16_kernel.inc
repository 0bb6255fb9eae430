{"RandomNormal", ""},
{"RandomUniform", ""},
{"ScatterElements", "reduction"},
{"ScatterND", "reduction"},
