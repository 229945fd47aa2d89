//! The certificate authority that the code trusts for the hosts that have a secret.
//!
//! Its key is made here and is never written out, so it ends with the process.

use std::{
    io,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use rustls::{ServerConfig, pki_types::PrivatePkcs8KeyDer};
use sandbox_core::gateway::Connection;
use tokio_rustls::TlsAcceptor;
use url::Url;

use super::trust::{bare_host, provider};

const DAY: Duration = Duration::from_secs(86_400);
/// A certificate starts a day early, for an engine whose clock is behind, and ends after so many.
const DAYS_VALID: u32 = 3;

pub(super) struct Authority {
    key: KeyPair,
    /// Every host's certificate has this key.
    host_key: KeyPair,
    serial: AtomicU64,
    /// Its own certificate, and when that was signed.
    current: Mutex<(Arc<str>, SystemTime)>,
}

impl Authority {
    pub(super) fn new() -> Result<Self, rcgen::Error> {
        let (key, host_key, now) = (KeyPair::generate()?, KeyPair::generate()?, SystemTime::now());
        let current = Mutex::new((own_params(now).self_signed(&key)?.pem().into(), now));
        Ok(Self { key, host_key, serial: 1.into(), current })
    }

    /// It is signed anew each day, with the same key, so code that has an older one goes on working.
    pub(super) fn pem(&self) -> Arc<str> {
        self.pem_at(SystemTime::now())
    }

    fn pem_at(&self, now: SystemTime) -> Arc<str> {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        if !now.duration_since(current.1).is_ok_and(|age| age < DAY)
            && let Ok(renewed) = own_params(now).self_signed(&self.key)
        {
            *current = (renewed.pem().into(), now);
        }
        current.0.clone()
    }

    /// Shakes hands as the host that the tunnel was opened to, whichever the client names now.
    pub(super) async fn answer_as(
        &self,
        url: &Url,
        client: impl Connection + 'static,
    ) -> io::Result<Box<dyn Connection>> {
        let certificate = self.issue(bare_host(url)).map_err(io::Error::other)?;
        let key = PrivatePkcs8KeyDer::from(self.host_key.serialize_der());
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .and_then(|config| {
                config.with_no_client_auth().with_single_cert(vec![certificate.into()], key.into())
            })
            .map_err(io::Error::other)?;
        config.alpn_protocols = vec![b"http/1.1".into()];
        config.send_tls13_tickets = 0;
        Ok(Box::new(TlsAcceptor::from(Arc::new(config)).accept(client).await?))
    }

    /// Python 3.13 and later insist on each of these extensions.
    fn issue(&self, host: &str) -> Result<rcgen::Certificate, rcgen::Error> {
        let now = SystemTime::now();
        let mut params =
            dated(CertificateParams::new([host.to_owned()])?, "atlas-sandbox proxy", now);
        params.serial_number = Some(self.serial.fetch_add(1, Relaxed).into());
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        params.signed_by(&self.host_key, &Issuer::new(own_params(now), &self.key))
    }
}

fn own_params(now: SystemTime) -> CertificateParams {
    let mut params = dated(CertificateParams::default(), "atlas-sandbox authority", now);
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    params
}

fn dated(mut params: CertificateParams, name: &str, now: SystemTime) -> CertificateParams {
    params.distinguished_name.push(DnType::CommonName, name);
    (params.not_before, params.not_after) = ((now - DAY).into(), (now + DAY * DAYS_VALID).into());
    params
}

#[cfg(test)]
mod tests {
    use super::{super::trust::Trust, *};

    #[tokio::test]
    async fn a_renewed_certificate_vouches_for_the_same_hosts_and_another_authoritys_does_not() {
        let (authority, now) = (Authority::new().unwrap(), SystemTime::now());
        let first = authority.pem();
        assert_eq!(authority.pem_at(now + DAY / 2), first);
        let renewed = authority.pem_at(now + DAY);
        assert_ne!(renewed, first);
        let other = Authority::new().unwrap().pem();
        for (pem, is_trusted) in [(first, true), (renewed, true), (other, false)] {
            let (trust, url) =
                (Trust::from_pem(pem.as_bytes()).unwrap(), "https://a.test".parse().unwrap());
            let (client, server) = tokio::io::duplex(1 << 16);
            let (verified, _) = tokio::join!(
                trust.verify(&url, Box::new(client)),
                authority.answer_as(&url, server)
            );
            assert_eq!(verified.is_ok(), is_trusted);
        }
    }
}
