//! Finds the short fields of an object that is not valid JSON as a whole, or is too long to hold.

use std::io::BufRead;

const MAX_MEMBER_BYTES: usize = 64 * 1024;

/// Calls `found` with each member of the outermost object, as an object of its own. Of one that is
/// long or unfinished it gives only the start, which is not valid JSON.
pub(super) fn members(source: impl BufRead, mut found: impl FnMut(&[u8])) {
    // A byte order mark is not ASCII.
    let is_padding = |byte: &u8| byte.is_ascii_whitespace() || !byte.is_ascii();
    let mut bytes = source.bytes().map_while(Result::ok).skip_while(is_padding);
    if bytes.next() != Some(b'{') {
        return;
    }
    let mut member = vec![b'{'];
    let (mut depth, mut in_string, mut is_escaped) = (0_usize, false, false);
    for byte in bytes {
        match byte {
            _ if is_escaped => is_escaped = false,
            b'\\' if in_string => is_escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b',' | b'}' if depth == 0 => {
                if member.len() < MAX_MEMBER_BYTES {
                    member.push(b'}');
                }
                found(&member);
                if byte == b'}' {
                    return;
                }
                member.truncate(1);
                continue;
            }
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if member.len() < MAX_MEMBER_BYTES {
            member.push(byte);
        }
    }
    found(&member);
}
