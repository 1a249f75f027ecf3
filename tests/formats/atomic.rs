use std::fs;
use std::io::Error;
use tenpool::formats::write_atomically;

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("plan.csv");
    fs::write(&path, "old").unwrap();
    let failed = write_atomically(&path, |out| {
        out.write_all(&[b'x'; 1 << 20])?;
        // A kill at this moment would find the same.
        assert_eq!(fs::read(&path)?, b"old");
        Err(Error::other("disk full"))
    });
    assert_eq!(failed.unwrap_err().to_string(), "disk full");
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn permissions_and_links_are_as_a_plain_write_leaves_them() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let [plain, path, link] = ["plain", "plan", "link"].map(|name| folder.path().join(name));
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    fs::write(&plain, "").unwrap();
    write_atomically(&path, |out| out.write_all(b"one")).unwrap();
    assert_eq!(mode(&path), mode(&plain));

    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&path, &link).unwrap();
    write_atomically(&link, |out| out.write_all(b"two")).unwrap();
    assert!(link.is_symlink());
    assert_eq!(
        (mode(&path), fs::read(&path).unwrap()),
        (0o640, b"two".to_vec())
    );
}

#[cfg(unix)]
#[test]
fn a_dangling_link_is_followed_and_a_protected_file_refused() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let folder = tempfile::tempdir().unwrap();
    let blob = format!("blobs/{}", "a".repeat(64));
    let [link, target, cached, blob] =
        ["link", "target", "cached", &blob].map(|name| folder.path().join(name));
    let write = |path| write_atomically(path, |out| out.write_all(b"new"));
    symlink("target", &link).unwrap();
    write(&link).unwrap();
    assert!(link.is_symlink() && fs::read(&target).unwrap() == b"new");

    fs::set_permissions(&target, fs::Permissions::from_mode(0o444)).unwrap();
    assert!(write(&link).unwrap_err().to_string().contains("read-only"));
    fs::create_dir(blob.parent().unwrap()).unwrap();
    fs::write(&blob, "old").unwrap();
    symlink(&blob, &cached).unwrap();
    assert!(
        write(&cached)
            .unwrap_err()
            .to_string()
            .contains("model cache")
    );
    assert_eq!(fs::read(&blob).unwrap(), b"old");
}

#[test]
fn only_a_dead_writers_temporary_file_is_removed() {
    let folder = tempfile::tempdir().unwrap();
    let [dead, users, outer, inner] = [
        ".tenpool-dead00.partial",
        ".tenpool-config",
        "outer",
        "inner",
    ]
    .map(|name| folder.path().join(name));
    fs::write(&dead, "half").unwrap();
    fs::write(&users, "kept").unwrap();
    write_atomically(&outer, |out| {
        out.write_all(&[1; 1 << 17])?;
        write_atomically(&inner, |out| out.write_all(b"meanwhile"))
    })
    .unwrap();
    assert!(!dead.exists() && users.exists() && outer.exists());
}
