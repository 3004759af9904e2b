//! Connections from the gateway to the world: direct or through the user's proxy, plain or with TLS.

use super::routing::{Access, Variables};
use super::{Body, MAX_HEADER_BYTES, policy};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::{HeaderMap, Request, Response, Uri, header};
use hyper_util::rt::TokioIo;
use rustix::net::sockopt;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::{TlsConnector, rustls};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const KEEP_ALIVE: Duration = Duration::from_secs(20);
const HTTP_PORT: u16 = 80;
const HTTPS_PORT: u16 = 443;

/// These belong to one connection and not to the message.
const HOP_HEADERS: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-connection",
    "proxy-authorization",
    "te",
    "upgrade",
    "expect",
];

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}
pub type Stream = Box<dyn Duplex>;

/// The upstream connection of one client connection, kept for its next request.
#[derive(Default)]
pub struct KeptConnection(tokio::sync::Mutex<Option<SendRequest<Body>>>);

impl KeptConnection {
    /// Connects first, unless the last connection is still open.
    pub async fn send(
        &self,
        access: &Access,
        request: Request<Body>,
    ) -> anyhow::Result<Response<Incoming>> {
        let mut kept = self.0.lock().await;
        if let Some(sender) = kept.as_mut()
            && sender.ready().await.is_err()
        {
            *kept = None;
        }
        let sender = match kept.as_mut() {
            Some(sender) => sender,
            None => kept.insert(access.dialer.connect(&access.base).await?),
        };
        Ok(sender.send_request(request).await?)
    }
}

/// The user's way out: their proxy, and the certificates that they trust.
pub struct Dialer {
    proxy: Option<String>,
    no_proxy: String,
    certificate_files: Vec<String>,
    /// Reading the system's certificates is slow, so it is done once, and only when they are needed.
    connector: OnceLock<Result<TlsConnector, rustls::Error>>,
}

impl Dialer {
    /// Each of `certificate_variables` may name a file of certificates to trust besides the system's.
    pub fn new<'a>(
        variables: &Variables,
        certificate_variables: impl IntoIterator<Item = &'a String>,
    ) -> Self {
        // The lower-case name comes first, as for curl.
        let either_case = |name: &str| {
            variables
                .text(&name.to_lowercase())
                .or_else(|| variables.text(name))
        };
        Self {
            proxy: either_case("HTTPS_PROXY"),
            no_proxy: either_case("NO_PROXY").unwrap_or_default(),
            certificate_files: certificate_variables
                .into_iter()
                .filter_map(|name| variables.text(name))
                .collect(),
            connector: OnceLock::new(),
        }
    }

    /// Connects to a base URL that the user or a profile named. Its address is not checked, since it may well be private.
    async fn connect(&self, url: &Uri) -> io::Result<SendRequest<Body>> {
        let (host, port) = host_and_port(url);
        let stream = match self.proxy_for(host, port)? {
            Some(proxy) if is_https(url) => self.tunnel_through(&proxy, host, port).await?,
            _ => connect_directly(url).await?,
        };
        start_http(self.add_tls_if_https(stream, url).await?).await
    }

    /// The user's proxy, if connections to `host` go through it.
    pub fn proxy_for(&self, host: &str, port: u16) -> io::Result<Option<Uri>> {
        let Some(mut proxy) = self
            .proxy
            .clone()
            .filter(|_| !policy::is_direct(&self.no_proxy, host, port))
        else {
            return Ok(None);
        };
        if !proxy.contains("://") {
            proxy = format!("http://{proxy}");
        }
        match proxy.parse::<Uri>() {
            Ok(url) if matches!(url.scheme_str(), Some("http" | "https")) => Ok(Some(url)),
            _ => Err(io::Error::other("HTTPS_PROXY is no http or https URL")),
        }
    }

    /// Opens a tunnel to `host` through the user's proxy.
    pub async fn tunnel_through(&self, proxy: &Uri, host: &str, port: u16) -> io::Result<Stream> {
        let stream = connect_directly(proxy).await?;
        let request = connect_request(proxy, host, port)?;
        let mut sender = start_http(self.add_tls_if_https(stream, proxy).await?).await?;
        let response = sender
            .send_request(request)
            .await
            .map_err(io::Error::other)?;
        let status = response.status();
        if !status.is_success() {
            return Err(io::Error::other(format!("the proxy answered {status}")));
        }
        let tunnel = hyper::upgrade::on(response)
            .await
            .map_err(io::Error::other)?;
        Ok(Box::new(TokioIo::new(tunnel)))
    }

    async fn add_tls_if_https(&self, stream: Stream, url: &Uri) -> io::Result<Stream> {
        if !is_https(url) {
            return Ok(stream);
        }
        let connector = self
            .connector
            .get_or_init(|| tls_connector(&self.certificate_files));
        let connector = connector.clone().map_err(io::Error::other)?;
        let (host, _) = host_and_port(url);
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        Ok(Box::new(connector.connect(name, stream).await?))
    }
}

pub fn is_bad_certificate(error: &anyhow::Error) -> bool {
    let cause = error
        .downcast_ref::<io::Error>()
        .and_then(io::Error::get_ref);
    matches!(
        cause.and_then(|cause| cause.downcast_ref()),
        Some(rustls::Error::InvalidCertificate(_))
    )
}

async fn connect_directly(url: &Uri) -> io::Result<Stream> {
    let (host, port) = host_and_port(url);
    let addresses = resolve(host, port).await?;
    Ok(Box::new(dial(&addresses).await?))
}

pub async fn resolve(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    Ok(tokio::net::lookup_host((host, port)).await?.collect())
}

/// Connects to the first address that answers.
pub async fn dial(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    let mut last_error = io::Error::other("the name has no address");
    for address in addresses {
        match tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await {
            Ok(Ok(stream)) => {
                stream.set_nodelay(true)?;
                // A model may think for minutes in silence, and a NAT or a firewall forgets an idle connection.
                sockopt::set_socket_keepalive(&stream, true)?;
                sockopt::set_tcp_keepidle(&stream, KEEP_ALIVE)?;
                sockopt::set_tcp_keepintvl(&stream, KEEP_ALIVE)?;
                return Ok(stream);
            }
            Ok(Err(error)) => last_error = error,
            Err(timed_out) => last_error = timed_out.into(),
        }
    }
    Err(last_error)
}

fn is_https(url: &Uri) -> bool {
    url.scheme_str() == Some("https")
}

/// An IPv6 address comes without its brackets.
pub fn host_and_port(url: &Uri) -> (&str, u16) {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    let default_port = if is_https(url) { HTTPS_PORT } else { HTTP_PORT };
    (host, url.port_u16().unwrap_or(default_port))
}

fn connect_request(proxy: &Uri, host: &str, port: u16) -> io::Result<Request<Body>> {
    let is_ipv6 = host.contains(':');
    let target = if is_ipv6 {
        format!("[{host}]:{port}")
    } else {
        format!("{host}:{port}")
    };
    let mut request = Request::connect(&target).header(header::HOST, &target);
    if let Some(authority) = proxy.authority()
        && let Some((login, _)) = authority.as_str().rsplit_once('@')
    {
        let login: Vec<u8> = percent_encoding::percent_decode_str(login).collect();
        let credentials = format!("Basic {}", STANDARD.encode(login));
        request = request.header(header::PROXY_AUTHORIZATION, credentials);
    }
    request.body(Body::default()).map_err(io::Error::other)
}

pub async fn start_http(stream: Stream) -> io::Result<SendRequest<Body>> {
    let (sender, connection) = http1::Builder::new()
        .max_buf_size(MAX_HEADER_BYTES)
        .handshake(TokioIo::new(stream))
        .await
        .map_err(io::Error::other)?;
    tokio::spawn(connection.with_upgrades());
    Ok(sender)
}

#[allow(
    deprecated,
    reason = "the post-quantum provider is a large C library, and every sandbox starts this binary"
)]
fn tls_connector(more_files: &[String]) -> Result<TlsConnector, rustls::Error> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    for file in more_files {
        roots.add_parsable_certificates(
            rustls_native_certs::load_certs_from_paths(Some(file.as_ref()), None).certs,
        );
    }
    let provider = rustls::crypto::ring::default_provider();
    let config = rustls::ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(Arc::new(config).into())
}

pub fn strip_hop_headers(headers: &mut HeaderMap) {
    for name in HOP_HEADERS {
        headers.remove(name);
    }
}
