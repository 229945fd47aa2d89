//! Which names and links from inside a workspace may reach the host's repository.

use crate::api::{
    aliases::{is_git_folder, stem},
    file::GuestPath,
};

/// `git apply` refuses a whole patch that makes a link of `.gitmodules`, by any of its names.
pub(super) fn may_be_a_link(path: &str) -> bool {
    !path.split('/').map(stem).any(|name| {
        name == ".gitmodules" || name.starts_with("gitmod~") || name.starts_with("gi7eba~")
    })
}

pub(super) fn is_safe(path: &str) -> bool {
    GuestPath::parse(path).is_ok()
        && !path.contains(char::REPLACEMENT_CHARACTER)
        && !path.split('/').any(is_git_folder)
}

/// Whether a link at `path` leads to a place in the repository, and outside `.git`.
///
/// After a name, `..` could go anywhere, since that name may be a link too. So it may only lead.
pub(super) fn link_stays_inside(path: &str, target: &str) -> bool {
    let mut parts = target.split('/').filter(|part| !matches!(*part, "" | ".")).peekable();
    let ups = std::iter::from_fn(|| parts.next_if_eq(&"..")).count();
    !target.is_empty()
        && !target.starts_with('/')
        && !target
            .contains(|c: char| c.is_control() || ['\\', char::REPLACEMENT_CHARACTER].contains(&c))
        && ups <= path.matches('/').count()
        && parts.all(|part| part != ".." && !is_git_folder(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_spelling_of_the_git_folder_is_safe() {
        for path in
            [".git", "a/.GIT/b", ".git. /b", "GIT~1/b", ".g\u{200c}it/b", ".git::x/b", "../a"]
        {
            assert!(!is_safe(path), "{path}");
        }
        assert!([".gitignore", "a.git/b", ".github/ci.yml"].into_iter().all(is_safe));
    }

    #[test]
    fn a_link_may_climb_only_as_far_as_the_top() {
        for (path, target, stays) in [
            ("a/link", "../b/c", true),
            ("link", "./b/", true),
            ("a/link", "../../b", false),
            ("link", "here/../b", false),
            ("link", "/etc/passwd", false),
            ("a/link", "../.git/hooks", false),
            ("link", "not-utf-8-\u{fffd}", false),
        ] {
            assert_eq!(link_stays_inside(path, target), stays, "{target}");
        }
    }
}
