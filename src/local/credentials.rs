//! The authority, certificates, signing keys and first password that a control plane's configuration names.
//!
//! It knows nothing of `coop up`'s folder or processes.

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use gridcoop_service_kit::config::{Config, SIGNING_KEY, TLS_CERTIFICATE, TLS_KEY};
use gridcoop_service_kit::files::{read_text, write_private};
use gridcoop_service_kit::keys::{SigningKey, key_id, random_secret};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};

use super::folder::create_private;

const DAY: Duration = Duration::from_secs(24 * 3600);
const AUTHORITY_DAYS: u32 = 30 * 365;
/// Some clients refuse a server's certificate that lasts more than 825 days.
const SERVICE_DAYS: u32 = 800;

/// Makes what is missing, and gives each service a new certificate for the host names that `hosts` gives it.
pub(super) fn provide(config: &Config, hosts: impl Fn(&str) -> Vec<String>) -> Result<()> {
    create_private(&config.secrets)?;
    create_private(&config.identity.public_keys)?;
    let authority = authority(&config.ca, &config.secrets.join("ca.key"))?;
    for service in config.services.keys() {
        let folder = config.secrets.join(service);
        create_private(&folder)?;

        let key = KeyPair::generate()?;
        let mut request = request(service, hosts(service), SERVICE_DAYS)?;
        request.is_ca = IsCa::ExplicitNoCa;
        request.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        request.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        request.use_authority_key_identifier_extension = true;
        write_private(&folder.join(TLS_KEY), key.serialize_pem())?;
        write_private(&folder.join(TLS_CERTIFICATE), request.signed_by(&key, &authority)?.pem())?;

        let signing = SigningKey::load_or_create(&folder.join(SIGNING_KEY))?;
        let public = config.identity.public_keys.join(format!("{service}.pub"));
        write_private(&public, hex::encode(signing.public_key()) + "\n")?;
    }
    password(&config.identity.administrator.password_file).map(drop)
}

/// The password in a file, which is filled with a random one the first time.
pub(super) fn password(file: &Path) -> Result<String> {
    if !file.try_exists()? {
        write_private(file, random_secret() + "\n")?;
    }
    Ok(read_text(file)?.trim().to_owned())
}

fn authority(certificate_file: &Path, key_file: &Path) -> Result<Issuer<'static, KeyPair>> {
    // The certificate is written last, so an interrupted first start leaves no authority without a key.
    let is_new = !certificate_file.try_exists()?;
    if is_new {
        write_private(key_file, KeyPair::generate()?.serialize_pem())?;
    }
    let key = KeyPair::from_pem(&read_text(key_file)?)
        .with_context(|| format!("{} is not a private key in PEM", key_file.display()))?;
    // Named after its key, so that two co-operatives in one trust store are told apart.
    let name = format!("Gridcoop authority {:.16}", key_id(key.public_key_raw()).to_string());
    let mut request = request(&name, Vec::new(), AUTHORITY_DAYS)?;
    request.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    request.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    if is_new {
        write_private(certificate_file, request.self_signed(&key)?.pem())?;
    }
    Ok(Issuer::new(request, key))
}

fn request(name: &str, hosts: Vec<String>, days: u32) -> Result<CertificateParams> {
    let mut request = CertificateParams::new(hosts)?;
    request.distinguished_name = DistinguishedName::new();
    request.distinguished_name.push(DnType::CommonName, name);
    let now = SystemTime::now();
    // From yesterday, for clients whose clocks are behind.
    request.not_before = (now - DAY).into();
    request.not_after = (now + DAY * days).into();
    Ok(request)
}
