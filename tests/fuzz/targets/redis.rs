#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if let [mode, data @ ..] = input {
        tower_revocation::fuzz_redis(*mode, &String::from_utf8_lossy(data));
    }
});
