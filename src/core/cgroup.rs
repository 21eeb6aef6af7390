//! What the name of a cgroup says of it, given the path `above` it.

fn contains(text: &[u8], part: &[u8]) -> bool {
    text.windows(part.len()).any(|window| window == part)
}

/// `job_123`, or from Slurm 26.05 a SLUID such as `sEKNKTV3WPV500`.
pub fn is_slurm_job(name: &[u8], above: &[u8]) -> bool {
    let is_base_32 = |byte: &u8| byte.is_ascii_digit() || byte.is_ascii_uppercase();
    let is_id = match name {
        [b'j', b'o', b'b', b'_', number @ ..] => number.iter().all(u8::is_ascii_digit),
        [b's', sluid @ ..] => !sluid.is_empty() && sluid.iter().all(is_base_32),
        _ => false,
    };
    is_id && contains(above, b"slurm")
}

/// The uid in a pod's cgroup: `podUID` under the kubelet's cgroupfs driver, and
/// `kubepods-burstable-podUID.slice` under systemd, which writes its hyphens as underscores.
pub fn pod_uid<'a>(name: &'a [u8], above: &[u8]) -> Option<&'a [u8]> {
    let of_unit =
        || name.strip_suffix(b".slice")?.rsplit(|&it| it == b'-').next()?.strip_prefix(b"pod");
    name.strip_prefix(b"pod").or_else(of_unit).filter(|_| contains(above, b"kubepods"))
}
