//! Verifies a host before it is sent a secret.

use std::{
    io,
    sync::{Arc, OnceLock},
};

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::CryptoProvider,
    pki_types::{CertificateDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use sandbox_core::gateway::{Connection, HOST_NAME};
use tokio_rustls::TlsConnector;
use url::Url;

/// It is sent with every run. A system's whole bundle is a quarter of this.
const MAX_PEM_BYTES: usize = 1 << 20;
const LOOPBACK_NAMES: [&str; 4] = ["localhost", "127.0.0.1", "::1", HOST_NAME];

/// The authorities that are trusted beside the system's.
#[derive(Default)]
pub(super) struct Trust {
    pub(super) pem: Arc<str>,
    certificates: Vec<CertificateDer<'static>>,
    /// Reading the system's takes milliseconds, which only a run that needs them pays.
    config: OnceLock<Result<Arc<ClientConfig>, Error>>,
}

impl Trust {
    pub(super) fn from_pem(text: &[u8]) -> Result<Self, String> {
        if text.len() > MAX_PEM_BYTES {
            return Err(
                "is over the limit of 1 MiB; keep only the certificates that you need".into()
            );
        }
        let mut blocks = pem::parse_many(text).map_err(|_| "is damaged; save it again, as PEM")?;
        blocks.retain(|block| {
            let der = block.contents().into();
            block.tag() == "CERTIFICATE" && webpki::anchor_from_trusted_cert(&der).is_ok()
        });
        if blocks.is_empty() {
            return Err("holds no certificate; give one as PEM, with BEGIN CERTIFICATE".into());
        }
        let pem = pem::encode_many(&blocks).into();
        let certificates = blocks.into_iter().map(|block| block.into_contents().into()).collect();
        Ok(Self { pem, certificates, config: OnceLock::new() })
    }

    /// Gives the stream inside TLS, if its other end is the URL's host.
    pub(super) async fn verify(
        &self,
        url: &Url,
        stream: Box<dyn Connection>,
    ) -> io::Result<Box<dyn Connection>> {
        let config = self.config.get_or_init(|| self.new_config()).clone();
        let name = ServerName::try_from(bare_host(url).to_owned()).map_err(io::Error::other)?;
        let connector = TlsConnector::from(config.map_err(io::Error::other)?);
        Ok(Box::new(connector.connect(name, stream).await?))
    }

    fn new_config(&self) -> Result<Arc<ClientConfig>, Error> {
        let own = self.certificates.clone();
        let system =
            rustls_platform_verifier::Verifier::new_with_extra_roots(own.clone(), provider())?;
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier { system, own }));
        Ok(Arc::new(config.with_no_client_auth()))
    }
}

/// It is named, so that the process's default is left to the application.
pub(super) fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated)]
    Arc::new(rustls::crypto::ring::default_provider())
}

/// As a certificate has it.
pub(super) fn bare_host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_matches(['[', ']', '.'])
}

/// Why a certificate was refused, if one was, and whether trusting its authority would help. The
/// library's own text quotes the certificate, which is the host's to write.
pub(super) fn objection(error: &io::Error) -> Option<(&'static str, bool)> {
    use CertificateError::*;
    let Error::InvalidCertificate(why) = error.get_ref()?.downcast_ref()? else { return None };
    Some(match why {
        Expired | ExpiredContext { .. } => ("its certificate has expired", false),
        NotValidYet | NotValidYetContext { .. } => ("its certificate is not valid yet", false),
        NotValidForName | NotValidForNameContext { .. } => {
            ("its certificate does not have that host among its alternative names", false)
        }
        _ => ("its certificate is not from a trusted authority", true),
    })
}

/// The system's verifier, with two allowances. A certificate for one name of loopback is good for
/// all of them. And on any host, one that the user has trusted may be its own authority.
#[derive(Debug)]
struct Verifier {
    system: rustls_platform_verifier::Verifier,
    own: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(leaf)?;
        let name = LOOPBACK_NAMES
            .iter()
            .filter(|_| LOOPBACK_NAMES.contains(&&*name.to_str()))
            .filter_map(|&other| ServerName::try_from(other).ok())
            .find(|other| verify_server_name(&parsed, other).is_ok())
            .unwrap_or_else(|| name.clone());
        match self.system.verify_server_cert(leaf, chain, &name, ocsp, now) {
            // `openssl req -x509` makes these. The dates are checked before this is found.
            Err(Error::InvalidCertificate(CertificateError::Other(why)))
                if why.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity)
                    && self.own.contains(leaf) =>
            {
                verify_server_name(&parsed, &name).map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.system.verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.system.verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.system.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};

    use super::*;

    fn self_signed(name: &str, last_year: i32) -> (rcgen::Certificate, KeyPair) {
        let (mut params, key) =
            (CertificateParams::new([name.into()]).unwrap(), KeyPair::generate().unwrap());
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = date_time_ymd(last_year, 1, 1);
        (params.self_signed(&key).unwrap(), key)
    }

    #[test]
    fn a_certificate_that_is_its_own_authority_must_be_trusted_in_date_and_for_the_host() {
        for (made_for, last_year, is_trusted, asked, refused) in [
            ("a.test", 3000, true, "a.test", None),
            ("127.0.0.1", 3000, true, "localhost", None),
            ("a.test", 3000, false, "a.test", Some("trusted authority")),
            ("a.test", 2001, true, "a.test", Some("expired")),
            ("a.test", 3000, true, "b.test", Some("alternative names")),
            ("localhost", 3000, true, "a.test", Some("alternative names")),
            ("a.test", 3000, true, "localhost", Some("alternative names")),
        ] {
            let leaf = self_signed(made_for, last_year).0.der().clone();
            let own =
                vec![if is_trusted { leaf.clone() } else { self_signed(made_for, 3000).0.into() }];
            let system =
                rustls_platform_verifier::Verifier::new_with_extra_roots(own.clone(), provider())
                    .unwrap();
            let name = asked.try_into().unwrap();
            let verdict = Verifier { system, own }.verify_server_cert(
                &leaf,
                &[],
                &name,
                &[],
                UnixTime::now(),
            );
            let why = verdict.err().map(|error| objection(&io::Error::other(error)).unwrap().0);
            assert_eq!(why.is_some(), refused.is_some(), "{made_for} {asked}: {why:?}");
            assert!(why.unwrap_or_default().contains(refused.unwrap_or_default()), "{why:?}");
        }
    }

    #[test]
    fn a_key_beside_the_certificates_is_not_passed_on() {
        let (certificate, key) = self_signed("a.test", 3000);
        let file = format!("\u{feff}# ours\n{}{}", key.serialize_pem(), certificate.pem());
        for file in [file.clone(), file.replace('\n', "\r\n")] {
            let pem = Trust::from_pem(file.as_bytes()).unwrap().pem;
            assert_eq!(pem.replace('\r', ""), certificate.pem());
        }
        for bad in [key.serialize_pem().as_bytes(), certificate.der(), b""] {
            assert!(Trust::from_pem(bad).err().unwrap().contains("no certificate"));
        }
    }
}
