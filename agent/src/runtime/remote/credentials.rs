//! The CA file and the token file. Both can be replaced while the agent runs.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::Url;

/// Several times a distribution's whole bundle of CAs.
const LARGEST_FILE_BYTES: u64 = 1 << 20;

#[derive(Clone, Default)]
pub struct CredentialFiles {
    pub ca: Option<PathBuf>,
    pub token: Option<PathBuf>,
}

#[derive(Clone, Default)]
pub struct Credentials {
    roots: Arc<Vec<Certificate<'static>>>,
    pub token: Option<String>,
}

impl CredentialFiles {
    pub(super) fn load(&self, url: &Url) -> Result<Credentials> {
        let roots = match &self.ca {
            Some(path) => read("CA", path, roots)?,
            None if url.is_tls => trusted(rustls_native_certs::load_native_certs().certs)
                .with_context(|| {
                    format!("this system has no CA to check {url} with; give a CA file")
                })?,
            None => Arc::default(),
        };
        let token = self.token.as_ref().map(|path| read("token", path, token)).transpose()?;
        Ok(Credentials { roots, token })
    }

    /// A file that is missing or half written changes nothing.
    pub(super) fn reload(&self, credentials: &mut Credentials) {
        if let Some(Ok(roots)) = self.ca.as_ref().map(|path| read("CA", path, roots)) {
            credentials.roots = roots;
        }
        if let Some(Ok(token)) = self.token.as_ref().map(|path| read("token", path, token)) {
            credentials.token = Some(token);
        }
    }
}

impl Credentials {
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum exchange, but is far smaller than AWS-LC"
    )]
    pub fn tls(&self) -> TlsConfig {
        TlsConfig::builder()
            .root_certs(RootCerts::Specific(self.roots.clone()))
            .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .build()
    }
}

fn read<T>(what: &str, path: &Path, parse: fn(&[u8]) -> Result<T>) -> Result<T> {
    let attempt = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(LARGEST_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= LARGEST_FILE_BYTES, "it is larger than 1 MiB");
        parse(&bytes)
    };
    attempt().with_context(|| format!("cannot use the {what} file {path:?}"))
}

/// Tokens and PEM are ASCII. The rest is a byte order mark, or UTF-16's padding.
fn ascii(bytes: &[u8]) -> String {
    bytes.iter().filter(|byte| (1..128).contains(*byte)).map(|&byte| char::from(byte)).collect()
}

fn token(bytes: &[u8]) -> Result<String> {
    let text = ascii(bytes);
    let token = text.trim().trim_start_matches("Bearer ");
    ensure!(!token.is_empty(), "it is empty");
    ensure!(
        token.bytes().all(|byte| byte.is_ascii_graphic()),
        "it must hold the token alone, on one line"
    );
    Ok(token.to_owned())
}

fn roots(bytes: &[u8]) -> Result<Arc<Vec<Certificate<'static>>>> {
    // A certificate that was pasted out of YAML is indented.
    let text = ascii(bytes).split(['\r', '\n']).map(str::trim).collect::<Vec<_>>().join("\n");
    // The parser's errors quote the file, which may hold a key as well.
    let found = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<_, _>>();
    trusted(found.ok().context("its PEM is damaged")?).context("it holds no certificate in PEM")
}

fn trusted(mut found: Vec<CertificateDer>) -> Option<Arc<Vec<Certificate<'static>>>> {
    found.retain(|der| rustls::RootCertStore::empty().add(der.clone()).is_ok());
    let roots: Vec<_> = found.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
    (!roots.is_empty()).then(|| Arc::new(roots))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_token_is_the_same_however_it_was_saved(
            clean in "[A-Za-z0-9._~+/-]{1,40}={0,2}",
            before in "\u{feff}?[ \n]?(Bearer )?",
            after in "[ \t\r\n\u{a0}]{0,3}",
        ) {
            let text = format!("{before}{clean}{after}");
            let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
            prop_assert_eq!(&token(text.as_bytes()).unwrap(), &clean);
            prop_assert_eq!(&token(&utf16).unwrap(), &clean);
        }

        #[test]
        fn no_file_adds_a_header_or_is_quoted(text in "(s3cret|-----BEGIN CERTIFICATE-----|-----END CERTIFICATE-----|\r|\n| |:){0,8}") {
            match token(text.as_bytes()) {
                Ok(token) => prop_assert!(!token.contains(char::is_whitespace)),
                Err(error) => prop_assert!(!error.to_string().contains("s3cret")),
            }
            let error = format!("{:#}", roots(text.as_bytes()).unwrap_err());
            prop_assert!(!error.contains("s3cret"));
        }
    }
}
