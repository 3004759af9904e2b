//! Connections from the gateway to the world: direct or through the user's proxy, plain or with TLS.

use super::{Body, policy};
use base64::Engine;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::{Request, Uri, header};
use hyper_util::rt::TokioIo;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::{TlsConnector, rustls};

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}
pub type Stream = Box<dyn Duplex>;

/// The upstream connection of one client connection, kept for its next request.
pub type Kept = tokio::sync::Mutex<Option<SendRequest<Body>>>;

pub async fn dial(addresses: &[SocketAddr]) -> io::Result<TcpStream> {
    const PATIENCE: Duration = Duration::from_secs(10);
    let mut error = io::Error::other("the name has no address");
    for address in addresses {
        match tokio::time::timeout(PATIENCE, TcpStream::connect(address))
            .await
            .unwrap_or_else(|late| Err(late.into()))
        {
            Ok(stream) => return stream.set_nodelay(true).map(|()| stream),
            Err(last) => error = last,
        }
    }
    Err(error)
}

pub async fn resolve(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    Ok(tokio::net::lookup_host((host, port)).await?.collect())
}

pub fn host_and_port(url: &Uri) -> (&str, u16) {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    (
        host,
        url.port_u16()
            .unwrap_or(if url.scheme_str() == Some("https") {
                443
            } else {
                80
            }),
    )
}

fn variable(name: &str) -> Option<String> {
    [name.to_lowercase(), name.to_owned()]
        .into_iter()
        .find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

/// The user's proxy, if connections to `host` go through it.
pub fn proxy_for(host: &str) -> io::Result<Option<Uri>> {
    let proxy = variable("HTTPS_PROXY")
        .filter(|_| !policy::is_direct(&variable("NO_PROXY").unwrap_or_default(), host));
    let parse = |text: String| {
        let url = if text.contains("://") {
            text
        } else {
            format!("http://{text}")
        }
        .parse::<Uri>()
        .ok();
        url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")))
            .ok_or_else(|| io::Error::other("HTTPS_PROXY is no http or https URL"))
    };
    proxy.map(parse).transpose()
}

/// Opens a tunnel to `host` through the user's proxy.
pub async fn through(proxy: &Uri, host: &str, port: u16) -> io::Result<Stream> {
    let (proxy_host, proxy_port) = host_and_port(proxy);
    let stream = Box::new(dial(&resolve(proxy_host, proxy_port).await?).await?);
    let target = if host.contains(':') {
        format!("[{host}]:{port}")
    } else {
        format!("{host}:{port}")
    };
    let mut request = Request::connect(&target).header(header::HOST, &target);
    if let Some((login, _)) = proxy
        .authority()
        .and_then(|authority| authority.as_str().rsplit_once('@'))
    {
        let login: Vec<u8> = percent_encoding::percent_decode_str(login).collect();
        request = request.header(
            header::PROXY_AUTHORIZATION,
            format!(
                "Basic {}",
                base64::engine::general_purpose::STANDARD.encode(login)
            ),
        );
    }
    let request = request.body(Body::default()).map_err(io::Error::other)?;
    let response = speak_http(secure(stream, proxy).await?)
        .await?
        .send_request(request)
        .await
        .map_err(io::Error::other)?;
    if !response.status().is_success() {
        return Err(io::Error::other(format!(
            "the proxy answered {}",
            response.status()
        )));
    }
    Ok(Box::new(TokioIo::new(
        hyper::upgrade::on(response)
            .await
            .map_err(io::Error::other)?,
    )))
}

/// Connects to a base URL that the user or a profile named. Such a one may well be private.
pub async fn connect(url: &Uri) -> io::Result<SendRequest<Body>> {
    let (host, port) = host_and_port(url);
    let stream = match proxy_for(host)?.filter(|_| url.scheme_str() == Some("https")) {
        Some(proxy) => through(&proxy, host, port).await?,
        None => Box::new(dial(&resolve(host, port).await?).await?),
    };
    speak_http(secure(stream, url).await?).await
}

pub async fn speak_http(stream: Stream) -> io::Result<SendRequest<Body>> {
    let (sender, connection) = http1::Builder::new()
        .max_buf_size(super::MAX_HEADER_BYTES)
        .handshake(TokioIo::new(stream))
        .await
        .map_err(io::Error::other)?;
    tokio::spawn(connection.with_upgrades());
    Ok(sender)
}

async fn secure(stream: Stream, url: &Uri) -> io::Result<Stream> {
    static CONNECTOR: OnceLock<Result<TlsConnector, rustls::Error>> = OnceLock::new();
    if url.scheme_str() != Some("https") {
        return Ok(stream);
    }
    let connector = CONNECTOR.get_or_init(|| {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        #[allow(
            deprecated,
            reason = "the post-quantum provider is a large C library, and every sandbox starts this binary"
        )]
        let config = rustls::ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        Ok(Arc::new(config.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth())
            .into())
    });
    let connector = connector.clone().map_err(io::Error::other)?;
    let name = rustls::pki_types::ServerName::try_from(host_and_port(url).0.to_owned())
        .map_err(io::Error::other)?;
    Ok(Box::new(connector.connect(name, stream).await?))
}

/// Drops the headers that belong to one connection and not to the message.
pub fn strip_hop_headers(headers: &mut hyper::HeaderMap) {
    for name in [
        "connection",
        "keep-alive",
        "proxy-connection",
        "proxy-authorization",
        "te",
        "upgrade",
        "expect",
    ] {
        headers.remove(name);
    }
}
