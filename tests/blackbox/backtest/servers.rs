//! A server that is down, slow, refusing or partial gets one line, which holds no secret.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpListener},
};

use foreshock_lab::ports::free_address;

use crate::{
    command::{foreshock, refusal},
    relay::{Mode, Relay},
};

/// Gives every request the same answer.
fn answering(status: &'static str, body: &'static str) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let _ = client.read(&mut [0; 16 * 1024]);
            let _ =
                write!(client, "HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        }
    });
    address
}

#[test]
fn each_failure_is_one_line_that_names_the_server_and_the_cause() {
    let closed = free_address().unwrap();
    let ok = |body| answering("200 OK", body);
    for (address, cause) in [
        (closed, "refused"),
        (Relay::start(closed, Mode::Failing).address, "503 Service Unavailable"),
        (answering("401 Unauthorized", "s3cret is wrong"), "401 Unauthorized; check --token-file"),
        (answering("401 Unauthorized", "no org id\n"), "X-Scope-OrgID"),
        (answering("404 Not Found", "<html>"), "may lack a prefix"),
        (answering("302 Found", ""), "a redirect is not followed"),
        (ok("<html>Sign in</html>"), "not that of Prometheus's API"),
        (ok(r#"{"status":"success","data":["a""#), "cut short"),
        (
            ok(r#"{"status":"success","data":["a"],"warnings":["store\ndown"]}"#),
            "partial, since it warns: store down",
        ),
        (ok(r#"{"status":"success","data":["a"],"isPartial":true}"#), "is partial"),
        (ok(r#"{"status":"success","data":[]}"#), "has no container_memory_rss"),
    ] {
        let url = format!("http://me:s3cret@{address}/s3cret");
        let line = refusal(&mut foreshock(&["backtest", &url, "--header", "X-Key: s3cret"]));
        assert!(line.contains(cause) && line.contains(&address.to_string()), "{line}");
        assert!(!line.contains("s3cret"), "{line}");
    }
}

#[test]
fn a_slow_server_gets_the_token_and_no_more_than_the_timeout() {
    let (relay, token) = (
        Relay::start(free_address().unwrap(), Mode::Slow),
        tempfile::NamedTempFile::new().unwrap(),
    );
    std::fs::write(&token, "s3cret\n").unwrap();
    let mut command = foreshock(&["backtest", &relay.address.to_string(), "--timeout", "1s"]);
    let line = refusal(command.env("FORESHOCK_TOKEN_FILE", token.path()));
    assert!(line.contains("no whole answer within 1 s"), "{line}");
    assert!(relay.requests()[0].contains("Bearer s3cret"));
}

#[test]
fn a_mistyped_url_or_header_is_not_quoted() {
    for arguments in [
        &["http://me:s3cret?@127.0.0.1:1"][..],
        &["me:s3cret@127.0.0.1:port"],
        &["127.0.0.1:1", "--header", "Bearer s3cret"],
    ] {
        let line = refusal(foreshock(&["backtest"]).args(arguments));
        assert!(line.contains("is not like") && !line.contains("s3cret"), "{line}");
    }
}
