use std::fs::{self, File};
use std::io::ErrorKind::{NotFound, UnexpectedEof};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::{NamedTempFile, tempdir};
use tenpool::arena::Extent;
use tenpool::planners::Auto;
use tenpool::pool::ErrorKind::*;
use tenpool::pool::{Eviction, Lifespan, Pool, Swap};

use crate::common::*;

fn files(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect()
}

fn one_weight(swap: Swap) -> Pool<'static> {
    let mut pool = Pool::new();
    pool.set_swap(Some(swap.eviction(Eviction::WhenIdle(1))))
        .unwrap();
    pool.request(floats("w", 4).orders([0]).lifespan(Lifespan::MAX))
        .unwrap();
    pool.finalize(&Auto, 0..=1).unwrap();
    pool
}

/// `padding` bytes, then four floats each of 1, 2 and 3.
fn weights_file(padding: usize) -> NamedTempFile {
    let values = [1.0f32, 2.0, 3.0].map(|value| [value; 4]);
    let file = NamedTempFile::new().unwrap();
    fs::write(
        &file,
        [&vec![7; padding][..], bytemuck::cast_slice(&values)].concat(),
    )
    .unwrap();
    file
}

#[test]
fn s1_each_pool_has_a_file_of_its_own_while_allocated() {
    let directory = tempdir().unwrap();
    let swap = Swap::new().directory(directory.path());
    let mut pools = [swap.clone().named_file(), swap.clone().named_file(), swap].map(one_weight);
    pools.iter_mut().for_each(|pool| pool.allocate().unwrap());
    assert_eq!(files(directory.path()).len(), 2);
    pools[0].deallocate();
    assert_eq!(files(directory.path()).len(), 1);
    drop(pools);
    assert!(files(directory.path()).is_empty());

    let mut pool = one_weight(Swap::new().directory(directory.path().join("absent")));
    assert_eq!(
        (failure(pool.allocate()), pool.is_allocated()),
        (Io(NotFound), false)
    );
}

#[cfg(unix)]
#[test]
fn a_deleted_swap_file_gives_an_error_and_loses_nothing() {
    let directory = tempdir().unwrap();
    let mut pool = one_weight(Swap::new().directory(directory.path()).named_file());
    let weight = pool.find("w").unwrap();
    pool.allocate().unwrap();
    put(&mut pool, 0, weight, 1.0);
    pool.flush().unwrap();
    fs::remove_file(&files(directory.path())[0]).unwrap();
    assert_eq!(value(&mut pool, 0, weight), 1.0);
    put(&mut pool, 0, weight, 2.0);
    assert_eq!(failure(pool.flush()), Io(NotFound));
    assert_eq!(value(&mut pool, 0, weight), 2.0);
}

#[test]
fn s9_weights_stream_from_a_file_that_is_never_written() {
    let file = weights_file(4097);
    let original = fs::read(&file).unwrap();
    let shared = Arc::new(File::open(&file).unwrap());
    for (swap, bytes) in [(Some(Swap::new().directory("absent")), 16), (None, 48)] {
        let mut pool = Pool::new();
        pool.set_swap(swap).unwrap();
        let weights = [("a", 0), ("b", 1), ("c", 2)].map(|(name, order)| {
            let id = pool
                .request(floats(name, 4).orders([order]).lifespan(Lifespan::MAX))
                .unwrap();
            pool.attach(
                id,
                Extent::new(shared.clone(), 4097 + 16 * u64::from(order), 16),
            )
            .unwrap();
            id
        });
        ready(&mut pool, 0..=2);
        assert_eq!(pool.planned_bytes(), bytes);
        for order in [0, 1, 2, 0, 1, 2] {
            let weight = weights[order as usize];
            assert_eq!(value(&mut pool, order, weight), order as f32 + 1.0);
            assert_eq!(failure(pool.get_mut(weight)), ReadOnly);
            pool.unload(order).unwrap();
        }
    }
    assert_eq!(fs::read(&file).unwrap(), original);
}

#[test]
fn s9_bad_extents_fail_on_attachment() {
    let (file, directory) = (weights_file(0), tempdir().unwrap());
    assert_eq!(
        Extent::open(directory.path().join("absent"), 0, 16)
            .unwrap_err()
            .kind(),
        NotFound
    );
    assert!(files(directory.path()).is_empty());
    let mut pool = Pool::new();
    let weight = pool.request(floats("w", 4).orders([0])).unwrap();
    let mut attach =
        |position, bytes| pool.attach(weight, Extent::open(&file, position, bytes).unwrap());
    assert_eq!(failure(attach(33, 16)), Io(UnexpectedEof));
    assert_eq!(failure(attach(u64::MAX, 16)), Io(UnexpectedEof));
    assert_eq!(
        failure(attach(0, 12)),
        WrongSize {
            needed: 16,
            found: 12
        }
    );
    attach(32, 16).unwrap();
    assert_eq!(failure(pool.set_batch(weight, 8)), ReadOnly);
}

#[test]
fn s9_a_file_that_shrinks_gives_an_error() {
    let file = weights_file(0);
    let mut pool = one_weight(Swap::new());
    let weight = pool.find("w").unwrap();
    pool.attach(weight, Extent::open(&file, 32, 16).unwrap())
        .unwrap();
    ready(&mut pool, 0..=1);
    file.as_file().set_len(40).unwrap();
    assert_eq!(failure(pool.begin(0)), Io(UnexpectedEof));
    assert_eq!(failure(pool.get(weight)), NotResident);
}

#[test]
fn p10_a_virtual_tensor_is_mapped_on_demand() {
    for (padding, mappable) in [(4100, true), (3, true), (4100, false)] {
        let file = weights_file(padding);
        let mut pool = Pool::new();
        let expert = pool
            .request(floats("expert", 8).orders([0]).lifespan(Lifespan::VIRTUAL))
            .unwrap();
        let half = pool.view(expert, 4, floats("half", 4)).unwrap();
        let ordinary = pool.request(floats("ordinary", 1)).unwrap();
        assert_eq!(failure(pool.activate(expert)), NoMemory);
        let mut extent = Extent::open(&file, padding as u64 + 16, 32).unwrap();
        if mappable {
            // SAFETY: the file is ours, and is shortened only after the tensor is deactivated.
            extent = unsafe { extent.mappable() };
        }
        pool.attach(expert, extent).unwrap();
        ready(&mut pool, 0..=0);
        assert_eq!(pool.planned_bytes(), 0);
        for call in [Pool::activate, Pool::deactivate] {
            assert_invalid(call(&mut pool, ordinary), "virtual");
        }
        pool.activate(expert).unwrap();
        pool.activate(half).unwrap();
        assert_eq!(pool.read::<f32>(half).unwrap(), [3.0; 4]);
        assert_eq!(failure(pool.get_mut(expert)), ReadOnly);
        pool.deactivate(expert).unwrap();
        pool.deactivate(expert).unwrap();
        assert_eq!(failure(pool.get(half)), NoMemory);
        file.as_file().set_len(8).unwrap();
        assert_eq!(failure(pool.activate(expert)), Io(UnexpectedEof));
    }
}
