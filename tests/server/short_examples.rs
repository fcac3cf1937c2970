use std::process::Command;

use crate::harness::*;

#[test]
fn the_curl_lines_that_they_print_log_in_and_out() {
    for name in ["quickstart", "hyper"] {
        let (_server, lines) = run(example(name).arg("127.0.0.1:0"));
        let script = lines.skip(2).take(4).collect::<Vec<_>>().join("\n");
        let output =
            Command::new("sh").args(["-c", &script]).env("no_proxy", "*").output().unwrap();
        assert_eq!(
            String::from_utf8(output.stdout).unwrap(),
            "Hello, alice\nLogged out\n\
             {\"error\":\"invalid_token\",\"error_description\":\"the token has been revoked\"}\n",
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    }
}
