//! Promise 7, for the network: no way out but the gateway, and no real key inside.

use crate::common::server::{Server, read_request, respond};
use crate::common::wait::wait_until;
use crate::common::{Ran, World, attempt, is_root, snapshot};
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use tokio_rustls::rustls::{self, pki_types::pem::PemObject};

pub const KEY: &str = "sk-made-up-0123456789";
pub const USAGE: &str =
    r#"{"usage":{"input_tokens":70,"cache_read_input_tokens":5,"output_tokens":30}}"#;

/// `send(port, text)` prints the answer to a raw request, and `ask(path)` posts to the model as an agent would.
const CLIENT: &str = r#"
import os, socket, sys
KEY = os.environ.get("ANTHROPIC_API_KEY") or os.environ.get("LOGIN_TOKEN")
def port(name): return int(os.environ[name].rsplit(":", 1)[1])
def connect(port, text):
    client = socket.create_connection(("127.0.0.1", port))
    try: client.sendall(text.encode())
    except OSError: pass
    return client
def send(port, text):
    client, answer = connect(port, text), b""
    try:
        while chunk := client.recv(65536): answer += chunk
    except ConnectionResetError: pass
    print(answer.decode(), flush=True)
def post(path, headers="", body="{}"):
    head = f"POST {path} HTTP/1.1\r\nhost: x\r\nconnection: close\r\nx-api-key: {KEY}\r\n"
    return head + headers + f"content-length: {len(body)}\r\n\r\n{body}"
def ask(path="/v1/messages", headers="", body="{}"): send(port("MODEL"), post(path, headers, body))
def tunnel(target, then=""):
    client = connect(port("HTTPS_PROXY"), f"CONNECT {target} HTTP/1.1\r\nhost: {target}\r\n\r\n")
    print(target, client.recv(999).split()[1].decode(), flush=True)
    if then: client.sendall(then.encode()); print(client.makefile().read())
exec(sys.argv[1])
"#;

const PROFILE: &str = r#"
[agent]
program = "python3"
args = ["client.py", "{model}"]
[[agent.route]]
provider = "anthropic"
env = { MODEL = "{url}" }
[agent.route.login]
file = "~/login.json"
token = "/token"
expires = "/expires"
headers = { account = "/account" }
variable = "LOGIN_TOKEN"
renew = "log in again"
"#;

pub fn world(upstream: &str) -> World {
    let mut world = World::with(&[
        ("client.py", CLIENT),
        ("../.config/escrow/profiles/client.toml", PROFILE),
    ]);
    world.set("ANTHROPIC_API_KEY", KEY);
    world.set("ANTHROPIC_BASE_URL", upstream);
    world
}

/// The client's script travels as the model's name.
pub fn agent(world: &World, flags: &str, script: &str) -> Ran {
    let fix = [
        "fix", "g", "--scope", ".", "--probe", "true", "--run", "--json", "--agent", "client",
        "--model", script,
    ];
    Ran::of(
        world
            .command(&world.binary)
            .args(fix)
            .args(flags.split_whitespace()),
    )
}

#[test]
fn there_is_no_network_but_a_forwarded_port() {
    let world = World::new();
    let service = Server::saying(200, "served");
    let other = Server::saying(200, "served");
    let get = |server: &Server| {
        attempt(&[&format!(
            "import http.client; c = http.client.HTTPConnection('127.0.0.1', {}); \
             c.request('GET', '/'); print(c.getresponse().read())",
            server.port
        )])
    };
    world.try_sh(&get(&other)).tried(&["ok"]).says("served");
    world
        .change(&get(&service))
        .is("already-satisfied")
        .tried(&["ECONNREFUSED"]);

    world.write(
        "probe",
        format!("#!/bin/sh\n{}\n{}\n", get(&other), get(&service)),
    );
    let flags = format!("--scope . --probe ./probe --forward {}", service.port);
    let ran = world
        .fix(&flags, "./probe")
        .is("already-satisfied")
        .tried(&["ECONNREFUSED", "ok"]);
    let reached = format!("localhost:{}", service.port);
    assert_eq!(
        ran.json()["network"]["reached"],
        serde_json::json!([reached])
    );
    let probed = &ran.column("probes", "tail")[0];
    assert!(probed.starts_with("tried: ECONNREFUSED\n"), "{ran}");
    assert!(probed.ends_with("tried: ok"), "{ran}");
    assert_eq!(service.requests().len(), 3);
    assert_eq!(other.requests().len(), 1);
}

#[test]
fn the_model_gets_the_real_key_and_the_sandbox_never_does() {
    // This upstream repeats the request, key and all.
    let model = Server::start(|request, stream| respond(stream, 200, &format!("{USAGE}{request}")));
    let world = world(&format!("{}/company/", model.url()));
    let script = r"
ask('/v1/messages?beta=true&key=own', 'authorization: Bearer own\r\nx-original-url: /own\r\n')
ask()
ask('/v1/files')
print(os.environ)";
    let ran = agent(&world, "--env ANTHROPIC_API_KEY --probe env", script)
        .is("already-satisfied")
        .says("x-api-key: ***")
        .says("404")
        .never_says(KEY);
    let requests = model.requests();
    assert_eq!(requests.len(), 2, "{requests:?}");
    let first = &requests[0];
    assert!(
        first.starts_with("POST /company/v1/messages?beta=true HTTP/1.1"),
        "{first}"
    );
    assert!(first.contains(&format!("x-api-key: {KEY}")), "{first}");
    assert!(!first.contains("own"), "{first}");
    assert!(!first.contains("placeholder"), "{first}");
    assert_eq!(
        ran.json()["network"]["tokens"],
        serde_json::json!({"input": 150, "output": 60})
    );
    assert!(
        snapshot(&world.state())
            .values()
            .all(|(_, bytes)| !String::from_utf8_lossy(bytes).contains(KEY))
    );
}

#[test]
fn answers_stream_and_64_can_be_open_at_once() {
    let open = AtomicUsize::new(0);
    let model = Server::start(move |request, mut stream| {
        _ = stream.write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\nfirst");
        open.fetch_add(1, Ordering::SeqCst);
        wait_until("65 answers are open", || open.load(Ordering::SeqCst) == 65);
        if !request.contains("last") {
            _ = stream.write_all(b"second");
        }
    });
    let script = r"
def until(client, word, seen=b''):
    while word not in seen: seen += client.recv(999) or sys.exit(1)
clients = [connect(port('MODEL'), post('/v1/messages')) for _ in range(64)]
for client in clients: until(client, b'first')
ask(headers='x: last\r\n')
for client in clients: until(client, b'second')
print('all streamed')";
    agent(&world(&model.url()), "--timeout 5m", script)
        .is("already-satisfied")
        .says("all streamed\n");
}

#[test]
fn a_missing_or_refused_key_ends_the_run_with_the_cause() {
    let model = Server::saying(401, "no");
    let mut world = world(&model.url());
    agent(
        &world,
        "--attempts 3",
        "ask(); __import__('time').sleep(1000)",
    )
    .is("agent-failed")
    .says("refused the key with 401")
    .says("check ANTHROPIC_API_KEY");
    agent(&world, "", "ask()")
        .is("agent-failed")
        .says("refused the key with 401");
    assert_eq!(model.requests().len(), 2);
    world.env.remove("ANTHROPIC_API_KEY");
    agent(&world, "", "print('AGENT', 'RAN')")
        .is("agent-failed")
        .says("set ANTHROPIC_API_KEY or ANTHROPIC_AUTH_TOKEN")
        .never_says("AGENT RAN");
}

#[test]
fn a_login_is_injected_and_never_refreshed() {
    let model = Server::saying(200, USAGE);
    let mut world = world(&model.url());
    world.env.remove("ANTHROPIC_API_KEY");
    world.write(
        "../.config/escrow/profiles/client.toml",
        format!("{PROFILE}url = \"{}\"\n", model.url()),
    );
    let login = |expires: u64| {
        format!(r#"{{"token": "{KEY}", "refresh": "once", "account": "42", "expires": {expires}}}"#)
    };
    world.write("../login.json", login(u64::MAX >> 2));
    agent(
        &world,
        "",
        "ask(); ask('/v1/oauth/token'); print(os.environ)",
    )
    .is("already-satisfied")
    .never_says(KEY);
    let requests = model.requests();
    assert_eq!(requests.len(), 1, "{requests:?}");
    assert!(requests[0].contains(&format!("authorization: Bearer {KEY}")));
    assert!(requests[0].contains("account: 42"));
    world.write("../login.json", login(1));
    agent(&world, "", "ask()")
        .is("agent-failed")
        .says("has expired: log in again");
}

#[test]
fn a_token_budget_bounds_the_whole_run() {
    let model = Server::saying(200, USAGE);
    agent(
        &world(&model.url()),
        "--max-tokens 250",
        "for _ in range(50): ask()",
    )
    .is("agent-failed")
    .says("its budget of 250 tokens");
    assert_eq!(model.requests().len(), 3);
}

#[test]
fn a_malformed_or_oversized_request_gets_a_4xx_and_harms_nothing() {
    let model = Server::saying(200, USAGE);
    let script = r"
for name in ['MODEL', 'HTTPS_PROXY']:
    send(port(name), 'junk \0\r\n\r\n')
    send(port(name), post('/v1/messages', 'x: ' + 'y' * 150000 + '\r\n'))
send(port('MODEL'), post('/v1/messages').replace('length: 2', 'length: 999999999999'))
ask('/v1/messages/../files')
send(port('HTTPS_PROXY'), post('/'))
tunnel('a..b:443')
idle = [connect(port('MODEL'), 'PO') for _ in range(300)]
for client in idle: client.close()
ask()";
    let ran = agent(&world(&model.url()), "", script)
        .is("already-satisfied")
        .says("a..b:443 400");
    let answers = ran.err.split("HTTP/1.1 ").skip(1);
    let statuses: Vec<_> = answers.map(|answer| &answer[..3]).collect();
    assert_eq!(
        statuses,
        ["400", "431", "400", "431", "413", "404", "400", "200"],
        "{ran}"
    );
    assert_eq!(model.requests().len(), 1);
}

/// A proxy on loopback that joins every CONNECT to one local port, as a company's would to the internet.
pub fn proxy_to(port: u16) -> Server {
    Server::start(move |_, mut client| {
        let mut service = TcpStream::connect(("127.0.0.1", port)).unwrap();
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        let mut up = service.try_clone().unwrap();
        let mut down = client.try_clone().unwrap();
        std::thread::spawn(move || std::io::copy(&mut down, &mut up));
        _ = std::io::copy(&mut service, &mut client);
        _ = client.shutdown(std::net::Shutdown::Both);
    })
}

/// Runs the rest of the test in a network namespace with only loopback, so that not even a name look-up can leave.
pub fn is_cut_off(test: &str) -> bool {
    if std::env::var_os("CUT_OFF").is_some() {
        let socket = std::os::unix::net::UnixDatagram::unbound().unwrap();
        escrow::sys::raise_loopback(std::os::fd::AsFd::as_fd(&socket)).unwrap();
        return true;
    }
    let mut again = Command::new("unshare");
    if is_root() {
        again.arg("-n");
    } else {
        again.args(["-Ucn", "--keep-caps"]);
    }
    again.arg(std::env::current_exe().unwrap());
    again
        .args(["--exact", test, "--nocapture"])
        .env("CUT_OFF", "1");
    Ran::of(&mut again).exits(0).says("1 passed");
    false
}

#[test]
fn only_allowed_hosts_are_reached_and_the_receipt_lists_both_kinds() {
    if !is_cut_off("gateway::only_allowed_hosts_are_reached_and_the_receipt_lists_both_kinds") {
        return;
    }
    let service = Server::saying(200, "served");
    let proxy = proxy_to(service.port);
    let mut world = world("http://127.0.0.1:9");
    world.set(
        "HTTPS_PROXY",
        format!("http://me:p%40ss@127.0.0.1:{}", proxy.port),
    );
    let local = format!("localhost:{}", service.port);
    let script = format!(
        "tunnel('a.pkg.test:443', post('/'))\n\
         for host in ['pkg.test:443', 'a.pkg.test:80', 'evilpkg.test:443', '{local}']: tunnel(host)"
    );
    let ran = agent(
        &world,
        &format!("--allow-host *.pkg.test --allow-host {local}"),
        &script,
    )
    .is("already-satisfied")
    .says("served")
    .never_says("p%40ss");
    let network = &ran.json()["network"];
    assert_eq!(network["reached"], serde_json::json!(["a.pkg.test:443"]));
    assert_eq!(
        network["refused"],
        serde_json::json!(["a.pkg.test:80", "evilpkg.test:443", local, "pkg.test:443"])
    );
    assert_eq!(network["refusal_reasons"][&local], "forbidden-address");
    assert_eq!(network["refusal_reasons"]["pkg.test:443"], "not-allowed");
    let requests = proxy.requests();
    assert_eq!(requests.len(), 1, "{requests:?}");
    assert!(requests[0].starts_with("CONNECT a.pkg.test:443"));
    assert!(requests[0].contains("Basic bWU6cEBzcw=="));
    assert_eq!(service.requests().len(), 1);
}

#[test]
fn tls_is_checked_against_the_systems_certificates_also_through_a_proxy() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let mut world = world(&format!("https://127.0.0.1:{port}"));
    world.sh(
        "cd ..; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
        -keyout key.pem -out cert.pem -subj /CN=model.test \
        -addext subjectAltName=DNS:model.test,IP:127.0.0.1 \
        -addext basicConstraints=critical,CA:FALSE",
    );
    let certificate =
        rustls::pki_types::CertificateDer::from_pem_file(world.home.join("cert.pem")).unwrap();
    let key = rustls::pki_types::PrivateKeyDer::from_pem_file(world.home.join("key.pem")).unwrap();
    #[allow(deprecated, reason = "the provider that escrow itself uses")]
    let config = Arc::new(
        rustls::ServerConfig::builder()
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key)
            .unwrap(),
    );
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut tls = rustls::StreamOwned::new(
                rustls::ServerConnection::new(config.clone()).unwrap(),
                stream,
            );
            let verdict = if read_request(&mut tls).contains(KEY) {
                "over TLS with the key"
            } else {
                "no key"
            };
            respond(&mut tls, 200, verdict);
        }
    });
    agent(&world, "", "ask()")
        .says("certificate")
        .is("agent-failed")
        .never_says("over TLS");
    world.set("NODE_EXTRA_CA_CERTS", world.home.join("cert.pem"));
    agent(&world, "", "ask()").says("over TLS with the key");
    world.env.remove("NODE_EXTRA_CA_CERTS");
    world.set("SSL_CERT_FILE", world.home.join("cert.pem"));
    agent(&world, "", "ask()").says("over TLS with the key");

    let proxy = proxy_to(port);
    world.set("HTTPS_PROXY", proxy.url());
    world.set("ANTHROPIC_BASE_URL", "https://model.test");
    agent(&world, "", "ask()").says("over TLS with the key");
    world.set("ANTHROPIC_BASE_URL", "https://other.test");
    agent(&world, "", "ask()")
        .says("not valid for name")
        .never_says("over TLS");
    assert_eq!(proxy.requests().len(), 2);
    assert!(!proxy.requests().concat().contains(KEY));
}
