//! Every way in which ONNX stores a tensor or declares an input.

use std::fs;

use tenpool::formats::{FormatErrorKind, onnx};
use tenpool::graph::{Dim, Model};
use tenpool::tensor::{Bool, Element, F16};

use crate::protobuf::*;
use crate::sample;

fn first<T: Element>(model: &Model) -> Vec<T> {
    model.weights()[0].1.to_vec().unwrap()
}

fn stored<T: Element>(weight: Message) -> Vec<T> {
    first(&onnx::from_bytes(&holding(weight).0).unwrap())
}

#[test]
fn embedded_external_and_copied_weights_agree() {
    let weights = |model: Model| {
        let floats = model.weights().iter();
        let floats = floats.filter_map(|(name, w)| Some((name.clone(), w.to_vec::<f32>().ok()?)));
        floats.collect::<std::collections::BTreeMap<_, _>>()
    };
    let embedded = weights(onnx::load(sample("lenet.onnx")).unwrap());
    assert_eq!(embedded.values().map(Vec::len).sum::<usize>(), 61_706);
    assert_eq!(
        embedded,
        weights(onnx::load(sample("lenet.default.onnx")).unwrap())
    );
    let bytes = fs::read(sample("lenet.onnx")).unwrap();
    assert_eq!(embedded, weights(onnx::from_bytes(&bytes).unwrap()));
}

#[test]
fn typed_fields_are_read_packed_or_not() {
    let two = |element| tensor("w", element, &[2]);
    let packed = bytemuck::cast_slice(&[1.5f32, -2.0]);
    assert_eq!(stored::<f32>(two(F32).bytes(4, packed)), [1.5, -2.0]);
    assert_eq!(
        stored::<f32>(two(F32).float(4, 1.5).float(4, -2.0)),
        [1.5, -2.0]
    );
    let doubles = bytemuck::cast_slice(&[0.1f64, 3.0]);
    assert_eq!(stored::<f64>(two(11).bytes(10, doubles)), [0.1, 3.0]);
    let varints = message().varint(-3i64 as u64).varint(1 << 40);
    assert_eq!(stored::<i64>(two(I64).bytes(7, varints)), [-3, 1 << 40]);
    assert_eq!(stored::<i8>(two(3).int(5, -128).int(5, 7)), [-128, 7]);
    assert_eq!(
        stored::<u32>(two(12).int(11, 1 << 31).int(11, 0)),
        [1 << 31, 0]
    );
    assert_eq!(stored::<Bool>(two(9).bytes(5, [1, 0])), [Bool(1), Bool(0)]);
    assert_eq!(
        stored::<F16>(two(10).int(5, 0xbc00).int(5, 1)),
        [F16(0xbc00), F16(1)]
    );
    assert_eq!(stored::<f32>(tensor("w", F32, &[0, 3])).len(), 0);
}

#[test]
fn inputs_keep_their_symbols_and_leave_out_initializers() {
    let inputs = [
        input("w", F32, &["1"]),
        input("x", F32, &["n", "3", "-1", "?"]),
    ];
    let add = node("Add", &["x", "w"], &["y"]);
    let file = model_at(9, graph(&inputs, &[floats("w", &[1.0])], &[add], "y"));
    let model = onnx::from_bytes(&file.0).unwrap();
    let [x] = model.inputs() else {
        panic!("{:?}", model.inputs())
    };
    assert_eq!(
        x.dims(),
        [Dim::symbol("n"), Dim::Fixed(3), Dim::Unknown, Dim::Unknown]
    );
}

#[test]
fn what_cannot_be_kept_is_refused_by_name() {
    let relu = || {
        graph(
            &[input("x", F32, &["1"])],
            &[],
            &[node("Relu", &["x"], &["y"])],
            "y",
        )
    };
    let cases = [
        (model_at(8, relu()), "operator set 8"),
        (model_at(30, relu()), "operator set 30"),
        (message().bytes(7, relu()), "no operator set"),
        (model(relu().bytes(15, "")), "sparse"),
        (model(relu()).bytes(7, relu()), "second graph"),
        (model(graph(&[named("x")], &[], &[], "x")), "input \"x\""),
        (model(graph(&[], &[], &[], "y")), "nothing defines"),
        (holding(tensor("w", 8, &[1]).bytes(6, "text")), "string"),
        (holding(floats("w", &[1.0]).bytes(3, "")), "segments"),
        (holding(floats("w", &[1.0]).float(4, 2.0)), "two ways"),
        (holding(tensor("w", F32, &[1]).int(7, 1)), "not of type f32"),
        (holding(tensor("w", I64, &[1]).bytes(7, [1, 2])), "too many"),
        (holding(tensor("w", I64, &[2]).int(7, 300)), "too few"),
        (holding(tensor("w", F32, &[-1])), "negative"),
        (
            holding(external(tensor("w", F32, &[1]), &[])),
            "the model's path",
        ),
        (message(), "no graph"),
        (
            message().then("version https://git-lfs"),
            "not an ONNX model",
        ),
    ];
    for (file, cause) in cases {
        let error = onnx::from_bytes(&file.0).unwrap_err().to_string();
        assert!(error.contains(cause), "{error} lacks {cause}");
    }
}

#[test]
fn external_data_stays_in_the_folder() {
    let root = tempfile::tempdir().unwrap();
    let (folder, outside) = (root.path().join("model"), root.path().join("outside.bin"));
    fs::create_dir_all(folder.join("below")).unwrap();
    let data: &[u8] = bytemuck::cast_slice(&[1.0f32, 2.0]);
    fs::write(&outside, data).unwrap();
    fs::write(folder.join("below/data"), data).unwrap();
    std::os::unix::fs::symlink(&outside, folder.join("link")).unwrap();
    std::os::unix::fs::symlink(root.path(), folder.join("up")).unwrap();
    std::os::unix::fs::symlink("below/data", folder.join("inward")).unwrap();
    let load = |location: &str, offset: &str| {
        let keys = [("location", location), ("offset", offset)];
        let path = folder.join("m.onnx");
        fs::write(&path, holding(external(tensor("w", F32, &[1]), &keys))).unwrap();
        onnx::load(path)
    };
    for location in ["below/data", "./below/data", "inward"] {
        assert_eq!(first::<f32>(&load(location, "4").unwrap()), [2.0]);
    }
    for location in [
        "../outside.bin",
        outside.to_str().unwrap(),
        "link",
        "up/outside.bin",
    ] {
        let error = load(location, "0").unwrap_err().to_string();
        assert!(error.contains("leaves the model's folder"), "{error}");
    }
    for offset in ["5", "18446744073709551615", "-1"] {
        assert_eq!(
            load("inward", offset).unwrap_err().kind(),
            FormatErrorKind::Malformed
        );
    }
    assert!(
        load("below", "0")
            .unwrap_err()
            .to_string()
            .contains("regular file")
    );
    assert!(
        load("absent", "0")
            .unwrap_err()
            .to_string()
            .contains("absent")
    );
}

#[test]
fn a_file_for_each_of_many_tensors_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let weight = |index: u16| {
        let name = index.to_string();
        fs::write(folder.path().join(&name), f32::from(index).to_le_bytes()).unwrap();
        external(tensor(&name, F32, &[]), &[("location", &name)])
    };
    let weights: Vec<_> = (0..1100).map(weight).collect();
    let path = folder.path().join("m.onnx");
    fs::write(&path, model(graph(&[], &weights, &[], "0"))).unwrap();
    for (name, value) in onnx::load(path).unwrap().weights() {
        assert_eq!(
            value.to_vec::<f32>().unwrap(),
            [name.parse::<f32>().unwrap()]
        );
    }
}

#[test]
fn what_nothing_reads_need_not_be_readable() {
    let inputs = [input("title", 8, &["1"]), input("x", F32, &["1"])];
    let text = tensor("label", 8, &[1]).bytes(6, "text");
    let body = graph(&inputs, &[text], &[node("Relu", &["x"], &["y"])], "y");
    let sparse = message().bytes(1, floats("few", &[1.0]));
    let ancient = named("spare")
        .bytes(4, "a")
        .bytes(5, "b")
        .bytes(7, node("Relu", &["a"], &["b"]))
        .bytes(9, message().int(2, 1));
    let model = onnx::from_bytes(&model(body.bytes(15, sparse)).bytes(25, ancient).0).unwrap();
    assert_eq!((model.inputs().len(), model.weights().len()), (1, 0));
    tenpool::exec::CompiledModel::new(&model, &Default::default()).unwrap();
}

#[cfg(unix)]
#[test]
fn a_hub_caches_blobs_are_read_and_no_other_file() {
    use std::os::unix::fs::symlink;
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("cache/models--a--b/snapshots/main/onnx");
    let store = |place: &str, digit: &str, name: &str, bytes: &[u8]| {
        let blob = root.path().join(place).join(digit.repeat(64));
        [blob.parent().unwrap(), &folder]
            .map(fs::create_dir_all)
            .into_iter()
            .for_each(Result::unwrap);
        fs::write(&blob, bytes).unwrap();
        symlink(blob, folder.join(name)).unwrap();
    };
    store("cache/blobs/11", "1", "inside", &2f32.to_le_bytes());
    store("blobs/22", "2", "outside", &2f32.to_le_bytes());
    let load = |digit, location| {
        // The stale copy in the model's own file does not count.
        let file = holding(external(floats("w", &[9.0]), &[("location", location)]));
        store("cache/blobs/33", digit, digit, &file.0);
        onnx::load(folder.join(digit))
    };
    assert_eq!(first::<f32>(&load("3", "inside").unwrap()), [2.0]);
    assert!(
        load("4", "outside")
            .unwrap_err()
            .to_string()
            .contains("leaves")
    );
}
