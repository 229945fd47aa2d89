//! A base made from Debian's packages, for hosts that reach a mirror and no registry.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use tokio::process::Command;

use super::host::run;

pub(super) const PACKAGES: &str = "python3,python-is-python3,ca-certificates,netbase";

pub(super) fn is_possible() -> bool {
    has_debians_packages(&fs::read_to_string("/etc/os-release").unwrap_or_default())
}

/// Ubuntu, and all that is made from it, says that it is like Debian, and has packages of its own.
fn has_debians_packages(os_release: &str) -> bool {
    let kinds = os_release.lines().filter(|line| line.starts_with("ID"));
    let is = |kind| kinds.clone().any(|line| line.contains(kind));
    is("debian") && !is("ubuntu")
}

/// Returns the archive of a root file system, made in `work` from the host's Debian sources.
pub(super) async fn bootstrap(
    work: &Path,
    say: &(impl Fn(&str) + Sync),
) -> Result<PathBuf, String> {
    // apt downloads as a user of its own, who has to get in.
    fs::create_dir_all(work.join("lists/partial"))
        .and_then(|()| fs::set_permissions(work, fs::Permissions::from_mode(0o755)))
        .map_err(|error| error.to_string())?;
    // With state of its own, apt leaves the host's package lists as they are.
    let apt = |arguments: &[&str]| {
        let mut apt = Command::new("apt-get");
        apt.current_dir(work).args(arguments);
        apt.arg(format!("-oDir::State::Lists={}/lists", work.display()));
        apt.arg(format!("-oDir::Cache={}", work.display()));
        apt
    };
    // A source that is not Debian's may fail, and is not needed.
    let updated = run(&mut apt(&["update", "-oAcquire::Retries=1"]), say).await;
    let format = "$(CODENAME) $(REPO_URI) $(RELEASE)";
    let listing = ["indextargets", "--format", format, "Origin: Debian", "Component: main"];
    let targets = run(&mut apt(&listing), &|_| ()).await?;
    let Some((suite, sources)) = sources(&targets) else {
        return Err(updated
            .err()
            .unwrap_or_else(|| "apt has no Debian source on this host".into()));
    };

    run(&mut apt(&["download", "mmdebstrap"]), say).await?;
    let unpack = "dpkg-deb -x mmdebstrap_*.deb tool";
    run(Command::new("sh").current_dir(work).args(["-c", unpack]), say).await?;
    let archive = work.join("root.tar");
    let mut mmdebstrap = Command::new(work.join("tool/usr/bin/mmdebstrap"));
    mmdebstrap.args(["--variant=apt", "--include", PACKAGES]);
    // The tool copies two files from the host, and the code must not learn of the host.
    mmdebstrap.arg(r#"--customize-hook=cd "$1" && rm -f etc/hostname etc/resolv.conf"#);
    run(mmdebstrap.arg(suite).arg(&archive).args(sources), say).await?;
    Ok(archive)
}

/// Picks the first release, with its updates. An address with a password would end up in the image.
fn sources(targets: &str) -> Option<(&str, BTreeSet<String>)> {
    let rows =
        targets.lines().filter(|row| !row.contains('@')).filter_map(|row| row.split_once(' '));
    let (suite, _) = rows.clone().find(|(codename, _)| !codename.contains('-'))?;
    let ours = rows.filter(|(codename, _)| {
        matches!(codename.strip_prefix(suite), Some("" | "-updates" | "-security"))
    });
    Some((suite, ours.map(|(_, place)| format!("deb {place} main")).collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_release_is_picked_with_its_updates() {
        let targets = "a-security file:/s/ a-security\na file:/m/ stable\na file:/m/ stable\n\
                       a-backports file:/m/ a-backports\nb file:/m/ b\na file://u:p@/m/ a\n";
        let (suite, lines) = sources(targets).unwrap();
        assert_eq!(suite, "a");
        assert_eq!(
            Vec::from_iter(lines),
            ["deb file:/m/ stable main", "deb file:/s/ a-security main"]
        );
    }
}
