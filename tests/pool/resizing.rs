//! Sizes that change, and tensors that grow.

use tenpool::planners::{Auto, Bump, Options};
use tenpool::pool::ErrorKind::*;
use tenpool::pool::{Allocation, Lifespan, Pool, Request, SavedPlan, Size, TensorId};
use tenpool::tensor::ElementType::F32;
use tenpool::tensor::Initializer;

use crate::common::*;

pub fn length(tensor: TensorId, length: u64) -> Size {
    Size::new(tensor, &[length])
}

/// A chain of three activations beside a weight, each of at most 1000 floats.
fn chain() -> (Pool<'static>, [TensorId; 4]) {
    let mut pool = Pool::new();
    let requests = [
        floats("a", 1000).orders([0, 1]),
        floats("b", 1000).orders([1, 2]),
        floats("c", 1000).orders([2]),
        floats("weight", 1000).orders([1]).lifespan(Lifespan::MAX),
    ];
    let ids = requests.map(|request| pool.request(request).unwrap());
    (pool, ids)
}

fn resizable(pool: &mut Pool) {
    pool.make_resizable(&[]).unwrap();
    ready(pool, 0..=2);
}

fn state(pool: &Pool) -> String {
    let tensors = pool.tensors();
    let tensors = tensors.map(|info| {
        let strides: Vec<_> = info.strides().collect();
        format!(
            "{info:?} {} {strides:?} {:?}",
            info.offset(),
            placement(pool, info.id())
        )
    });
    format!("{:?} {:?}", tensors.collect::<Vec<_>>(), pool.arenas())
}

#[test]
fn small_sizes_are_packed_low_and_long_term_tensors_stay() {
    let (mut pool, [a, b, c, weight]) = chain();
    resizable(&mut pool);
    pool.write(weight).unwrap().fill(0.5f32);
    let address = pool.read::<f32>(weight).unwrap().as_ptr();
    for n in [1, 1000, 0, 7] {
        pool.rewind();
        pool.resize(&[a, b, c].map(|id| length(id, n))).unwrap();
        let arena = pool.arenas()[0];
        assert_eq!((arena.bytes, arena.present_bytes), (12_000, 4000 + 8 * n));
        put(&mut pool, 0, a, 1.0);
        put(&mut pool, 1, b, 2.0);
        assert_eq!(pool.read::<f32>(a).unwrap(), vec![1.0; n as usize]);
        put(&mut pool, 2, c, 3.0);
        assert_eq!(pool.read::<f32>(b).unwrap(), vec![2.0; n as usize]);
        assert_eq!(pool.read::<f32>(weight).unwrap(), [0.5; 1000]);
        assert_eq!(pool.read::<f32>(weight).unwrap().as_ptr(), address);
    }
}

#[test]
fn a_refused_resize_changes_nothing() {
    let (mut pool, [a, b, _, weight]) = chain();
    let tail = pool.view(b, 990, floats("tail", 10)).unwrap();
    assert_eq!(failure(pool.resize(&[])), NotAllocated);
    ready(&mut pool, 0..=2);
    assert_invalid(pool.resize(&[]), "resizable");
    assert_eq!(failure(pool.make_resizable(&[])), Allocated);
    pool.deallocate();
    let above = AboveMaximum {
        elements: 1001,
        maximum: 1000,
    };
    assert_eq!(
        failure(pool.make_resizable(&[vec![length(a, 1001)]])),
        above
    );
    resizable(&mut pool);
    let (before, foreign) = (state(&pool), chain().1[0]);
    for (size, kind) in [
        (length(b, 1001), above),
        (length(b, 999), Overrun),
        (length(tail, 11), Overrun),
        (length(tail, 1).at(u64::MAX), Overrun),
        (length(b, u64::MAX), Overflow),
        (length(foreign, 1), ForeignHandle),
    ] {
        let sizes = [length(a, 5), length(weight, 5), length(a, 6), size];
        assert_eq!(failure(pool.resize(&sizes)), kind);
        assert_eq!(state(&pool), before);
    }
    assert_invalid(pool.resize(&[Size::new(a, &[2, 2])]), "axes");
    assert_invalid(pool.resize(&[length(a, 1).at(0)]), "view");
    put(&mut pool, 0, a, 4.0);
    assert_eq!(failure(pool.resize(&[length(a, 5)])), MidIteration(0));
    assert_eq!((state(&pool), value(&mut pool, 1, a)), (before, 4.0));
}

#[test]
fn views_are_made_moved_and_resized_while_allocated() {
    let (mut pool, [a, ..]) = chain();
    let aligned = pool.view(a, 0, floats("aligned", 4).alignment(16)).unwrap();
    resizable(&mut pool);
    pool.begin(0).unwrap();
    pool.write::<f32>(a).unwrap()[..6].copy_from_slice(&[0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
    let view = pool.view(a, 1, floats("view", 2).orders([1])).unwrap();
    assert_eq!(pool.read::<f32>(view).unwrap(), [1.0, 2.0]);
    pool.resize(&[length(view, 3).at(3)]).unwrap();
    assert_eq!(pool.read::<f32>(view).unwrap(), [3.0, 4.0, 5.0]);
    assert_eq!(
        failure(pool.resize(&[length(aligned, 4).at(2)])),
        Misaligned(16)
    );
    for widening in [
        floats("new", 1).orders([2]),
        floats("new", 1).persist(),
        floats("new", 1).lifespan(Lifespan::MAX),
        floats("new", 1).alignment(32),
    ] {
        assert_eq!(failure(pool.view(a, 0, widening)), Allocated);
    }
    pool.rewind();
    assert_eq!(
        pool.resize(&[length(a, 5)]).unwrap_err().tensor(),
        Some("view")
    );
    pool.resize(&[length(a, 5), length(view, 2)]).unwrap();
}

#[test]
fn sub_tensors_follow_their_parents_strides() {
    let mut pool = Pool::new();
    let grid = pool
        .request(Request::new("grid", &[4, 8], F32).orders([0]))
        .unwrap();
    let part = pool
        .sub_tensor(grid, &[1, 1], Request::new("part", &[2, 2], F32))
        .unwrap();
    resizable(&mut pool);
    pool.resize(&[Size::new(grid, &[8, 3])]).unwrap();
    let info = pool.info(part).unwrap();
    assert_eq!(
        (info.offset(), info.indices().collect()),
        (4, vec![0, 1, 3, 4])
    );
    let before = state(&pool);
    assert_eq!(failure(pool.resize(&[Size::new(grid, &[8, 2])])), Overrun);
    assert_eq!(state(&pool), before);
}

#[test]
fn a_cache_grows_in_place_in_mid_iteration() {
    let mut pool = Pool::new();
    let request = |name, shape| {
        Request::new(name, shape, F32)
            .orders([0])
            .lifespan(Lifespan::MAX)
    };
    let rows = pool
        .request(request("rows", &[1, 8, 2]).initializer(Initializer::Ones))
        .unwrap();
    let heads = pool.request(request("heads", &[2, 8, 2])).unwrap();
    let random = request("random", &[4]).initializer(Initializer::HeNormal);
    let random = pool.request(random).unwrap();
    resizable(&mut pool);
    pool.begin(0).unwrap();
    for used in 1..=3 {
        pool.resize(&[Size::new(rows, &[1, used, 2])]).unwrap();
        pool.write(rows).unwrap()[2 * used as usize - 1] = -(used as f32);
    }
    assert_eq!(
        pool.read::<f32>(rows).unwrap(),
        [1.0, -1.0, 1.0, -2.0, 1.0, -3.0]
    );
    assert_invalid(pool.resize(&[Size::new(heads, &[2, 4, 2])]), "would move");
    assert_invalid(pool.resize(&[length(random, 2)]), "random");
    pool.resize(&[Size::new(heads, &[0, 8, 2]), Size::new(heads, &[2, 4, 2])])
        .unwrap();
}

#[cfg(target_os = "linux")]
#[test]
fn rows_not_yet_used_take_no_physical_memory() {
    use std::os::unix::fs::FileExt;
    const PAGE: usize = 4096;
    let resident_pages = |bytes: &[u8]| {
        let mut entries = vec![0; bytes.len() / PAGE * 8];
        let at = (bytes.as_ptr().addr() / PAGE * 8) as u64;
        let pages = std::fs::File::open("/proc/self/pagemap").unwrap();
        pages.read_exact_at(&mut entries, at).unwrap();
        entries
            .chunks(8)
            .filter(|entry| entry[7] & 0x80 != 0)
            .count()
    };
    // Again and again, since an allocator starts to recycle blocks of a size that it has freed.
    for _ in 0..3 {
        let mut pool = Pool::new();
        let cache = floats("cache", 6 << 20).orders([0]).lifespan(Lifespan::MAX);
        let cache = pool.request(cache.initializer(Initializer::Zeros)).unwrap();
        resizable(&mut pool);
        pool.resize(&[length(cache, 10_240)]).unwrap();
        put(&mut pool, 0, cache, 1.0);
        pool.resize(&[length(cache, 6 << 20)]).unwrap();
        // Where the system gives huge pages unasked, these rows may take two.
        let resident = resident_pages(pool.get(cache).unwrap().bytes());
        assert!((10..=1024).contains(&resident), "{resident} of 6144 pages");
    }
}

#[test]
fn deallocating_brings_back_the_maxima() {
    let (mut pool, ids) = chain();
    resizable(&mut pool);
    let (before, saved) = (state(&pool), pool.save_plan().unwrap());
    pool.resize(&ids.map(|id| length(id, 3))).unwrap();
    assert_eq!(pool.save_plan().unwrap(), saved);
    pool.deallocate();
    assert_eq!(state(&pool), before);
}

#[test]
fn initializers_and_poison_cover_only_the_present_size() {
    let mut pool = Pool::new();
    let ones = floats("ones", 64)
        .orders([0])
        .initializer(Initializer::Ones);
    let ids = [ones, floats("dead", 64).orders([0])].map(|request| pool.request(request).unwrap());
    pool.make_resizable(&[]).unwrap();
    pool.finalize(&Bump, 0..=0).unwrap();
    let mut arena = [0u32; 128];
    pool.allocate_with(Allocation::new().arena(0, &mut arena[..]).poison(true))
        .unwrap();
    pool.resize(&ids.map(|id| length(id, 2))).unwrap();
    pool.begin(0).unwrap();
    drop(pool);
    assert_eq!(
        arena[..4],
        [1f32.to_bits(), 1f32.to_bits(), u32::MAX, u32::MAX]
    );
    assert_eq!(arena[4..], [0; 124]);
}

#[test]
fn fixed_offsets_and_capacities_hold_at_every_size() {
    let (mut pool, [a, b, c, weight]) = chain();
    let fixed = pool
        .request(floats("fixed", 10).orders([0]).fixed_offset(0))
        .unwrap();
    pool.make_resizable(&[vec![length(a, 1), length(fixed, 1)]])
        .unwrap();
    let tight = Options::default().with_capacity(11_999);
    assert!(matches!(
        failure(pool.finalize_with(&Auto, 0..=2, &tight)),
        Plan { .. }
    ));
    ready(&mut pool, 0..=2);
    assert_eq!(pool.planned_bytes(), 12_000);
    let before = placement(&pool, weight);
    pool.resize(&[a, b, c, fixed].map(|id| length(id, 2)))
        .unwrap();
    assert_eq!(placement(&pool, fixed).unwrap().offset, 0);
    assert_eq!(placement(&pool, weight), before);
}

#[test]
fn saved_plans_of_both_versions_load_into_a_resizable_pool() {
    let sample = include_str!("saved-plan-v2.json").trim();
    let positional = "[2,0,2,[[8000,4000,8000,0]],[[[3,1,0,2]]]]";
    let first_version = r#"{"version":1,"start":0,"end":2,"offsets":[[8000,4000,8000,0]]}"#;
    for text in [
        sample,
        positional,
        first_version,
        "[1,0,2,[[8000,4000,8000,0]]]",
    ] {
        let (mut pool, [a, b, ..]) = chain();
        pool.make_resizable(&[]).unwrap();
        pool.load_plan(&serde_json::from_str(text).unwrap())
            .unwrap();
        assert_eq!(
            serde_json::to_string(&pool.save_plan().unwrap()).unwrap(),
            sample
        );
        pool.allocate().unwrap();
        pool.resize(&[length(b, 1)]).unwrap();
        assert_eq!(placement(&pool, a).unwrap().offset, 4004);
    }
    let load = |text: &str, resizable: bool| {
        let (mut pool, saved) = (chain().0, serde_json::from_str::<SavedPlan>(text).unwrap());
        if resizable {
            pool.make_resizable(&[]).unwrap();
        }
        pool.load_plan(&saved)
    };
    load(sample, false).unwrap();
    assert!(matches!(
        failure(load(&sample.replace("3,1,0,2", "3,1,0"), true)),
        Plan { .. }
    ));
    assert_invalid(
        load(&sample.replace(":2,\"start", ":3,\"start"), true),
        "version",
    );
}
