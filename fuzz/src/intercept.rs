//! Any bytes from code, and any reply from a host that has a secret. Neither the code nor another
//! host may see the value. The only hosts that are allowed are two listeners of this process.
//!
//! The first byte says how the code speaks. Its bytes and the reply follow, with `~` between them.
//! `^`, `|` and `$` stand for the secret's host, the other, and the placeholder. In the reply, `$`
//! is the value.

use std::{
    io,
    sync::{Arc, LazyLock},
};

use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivatePkcs8KeyDer, pem::PemObject},
};
use sandbox_core::gateway::{Connection, Gateway};
use sandbox_egress::{Allowlist, Egress, Secrets};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, DuplexStream},
    net::{TcpListener, TcpStream},
    runtime::Runtime,
    signal::unix::{SignalKind, signal},
    task::{JoinSet, yield_now},
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

const VALUE: &str = "Hush-Hush-7";
/// Loopback delivers at once, so an exchange is over within so many turns of the runtime.
const TURNS: usize = 120;

struct World {
    runtime: Runtime,
    listeners: [TcpListener; 2],
    hosts: [String; 2],
    egress: Egress,
    as_site: TlsAcceptor,
    as_code: TlsConnector,
}

static WORLD: LazyLock<World> = LazyLock::new(|| {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    // A Rust program ignores this signal, but the fuzzer's `main` is not one.
    drop(runtime.block_on(async { signal(SignalKind::pipe()) }).unwrap());
    let listeners = [(); 2].map(|()| runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap());
    let hosts = listeners.each_ref().map(|listener| listener.local_addr().unwrap().to_string());
    let site = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let egress = Egress::new(Allowlist::new().allow(&hosts[1]).unwrap())
        .secrets(Secrets::new().with("A", &hosts[0], VALUE).unwrap())
        .and_then(|egress| egress.trust(site.cert.pem()))
        .unwrap();
    let key = PrivatePkcs8KeyDer::from(site.signing_key.serialize_der());
    #[allow(deprecated)]
    let ring = Arc::new(rustls::crypto::ring::default_provider());
    let as_site = ServerConfig::builder_with_provider(ring.clone());
    let as_site = as_site.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let as_site = as_site.with_single_cert(vec![site.cert.into()], key.into()).unwrap();
    let (mut roots, pem) = (RootCertStore::empty(), egress.authorities().unwrap());
    roots.add(CertificateDer::from_pem_slice(pem.as_bytes()).unwrap()).unwrap();
    let as_code = ClientConfig::builder_with_provider(ring).with_safe_default_protocol_versions();
    let as_code = as_code.unwrap().with_root_certificates(roots).with_no_client_auth();
    let (as_site, as_code) = (Arc::new(as_site).into(), Arc::new(as_code).into());
    World { runtime, listeners, hosts, egress, as_site, as_code }
});

fn filled(template: &[u8], dollar: &str) -> Vec<u8> {
    let [own, other] = &WORLD.hosts;
    let part = |byte: &u8| match byte {
        b'^' => own.as_bytes().to_vec(),
        b'|' => other.as_bytes().to_vec(),
        b'$' => dollar.as_bytes().to_vec(),
        _ => vec![*byte],
    };
    template.iter().flat_map(part).collect()
}

fn has_value(bytes: &[u8]) -> bool {
    bytes.windows(VALUE.len()).any(|part| part == VALUE.as_bytes())
}

async fn hear(stream: &mut (impl Connection + ?Sized), who: &str) -> io::Result<()> {
    let mut heard = Vec::new();
    while stream.read_buf(&mut heard).await? > 0 {
        assert!(!has_value(&heard), "{who} saw the value");
    }
    Ok(())
}

/// The reply goes in pieces, so that a value is cut in every place.
async fn own_host(stream: TcpStream, reply: Vec<u8>, piece: usize) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut first = [0];
    stream.peek(&mut first).await?;
    let mut stream: Box<dyn Connection> = match first {
        [0x16] => Box::new(WORLD.as_site.accept(stream).await?),
        _ => Box::new(stream),
    };
    stream.read_buf(&mut Vec::with_capacity(1 << 16)).await?;
    for part in reply.chunks(piece) {
        stream.write_all(part).await?;
        yield_now().await;
    }
    stream.shutdown().await
}

async fn code(mut lane: DuplexStream, way: u8, bytes: &[u8]) -> io::Result<()> {
    if way > 0 {
        lane.write_all(&filled(b"CONNECT ^ HTTP/1.1\r\n\r\n", "")).await?;
        lane.read_buf(&mut Vec::with_capacity(1024)).await?;
    }
    let mut stream: Box<dyn Connection> = match way {
        2 => Box::new(WORLD.as_code.connect("127.0.0.1".try_into().unwrap(), lane).await?),
        _ => Box::new(lane),
    };
    stream.write_all(bytes).await?;
    hear(&mut stream, "the code").await
}

async fn exchange(how: u8, sent: Vec<u8>, reply: Vec<u8>) {
    let (lane, connection) = tokio::io::duplex(1 << 20);
    let passage = WORLD
        .egress
        .open(None, Arc::new(|_, note| assert!(!has_value(note.to_string().as_bytes()))));
    let mut tasks = JoinSet::new();
    tasks.spawn(async move {
        passage.unwrap().serve(Box::new(connection)).await;
        Ok(())
    });
    tasks.spawn(async move { code(lane, how % 3, &sent).await });
    for _ in 0..TURNS {
        tokio::select! {
            biased;
            Ok((stream, _)) = WORLD.listeners[0].accept() => {
                tasks.spawn(own_host(stream, reply.clone(), usize::from(how / 3) + 1));
            }
            Ok((mut stream, _)) = WORLD.listeners[1].accept() => {
                tasks.spawn(async move { hear(&mut stream, "another host").await });
            }
            () = yield_now() => {}
        }
    }
    tasks.shutdown().await;
}

pub fn check(bytes: &[u8]) {
    let Some((&how, rest)) = bytes.split_first() else { return };
    let mut halves = rest.splitn(2, |&byte| byte == b'~');
    let sent = filled(halves.next().unwrap_or_default(), "atlas-secret-A-placeholder");
    // Code that has the value already may send it where it likes.
    if !has_value(&sent) {
        WORLD.runtime.block_on(exchange(
            how,
            sent,
            filled(halves.next().unwrap_or_default(), VALUE),
        ));
    }
}
