#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| drainwell_fuzzing::http2(input));
