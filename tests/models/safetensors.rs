//! Reading and writing safetensors files.

use std::fs;

use tenpool::formats::safetensors::{self, TensorFile};
use tenpool::graph::TensorType;
use tenpool::tensor::ElementType;

use crate::sample;

#[test]
fn rows_match_the_library_s_own_reader() {
    let path = sample("lenet.data.safetensors");
    let bytes = fs::read(&path).unwrap();
    let whole = ::safetensors::SafeTensors::deserialize(&bytes).unwrap();
    let x = TensorFile::open(&path).unwrap().tensor("x").unwrap();
    assert_eq!(x.tensor_type().dims(), [20, 1, 28, 28]);
    let mut rows = [0; 2 * 28 * 28 * 4];
    x.read_rows(18, &mut rows).unwrap();
    assert!(whole.tensor("x").unwrap().data().ends_with(&rows));
    assert!(x.read_rows(19, &mut rows).is_err());
    assert!(x.read_rows(usize::MAX, &mut rows).is_err());
}

#[test]
fn written_files_are_aligned_and_a_failed_write_keeps_the_old_one() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.safetensors");
    let of = |element, dims: &[usize]| TensorType::new(element, dims).unwrap();
    let odd = ("say \"é\"\n", of(ElementType::U8, &[3]), &[1u8, 2, 3][..]);
    let wide = ("wide", of(ElementType::F64, &[]), &0.5f64.to_le_bytes()[..]);
    safetensors::write(&path, &[odd.clone(), wide.clone()]).unwrap();
    assert!(safetensors::write(&path, &[odd.clone(), odd.clone()]).is_err());
    assert!(safetensors::write(&path, &[("short", wide.1, odd.2)]).is_err());

    let bytes = fs::read(&path).unwrap();
    let whole = ::safetensors::SafeTensors::deserialize(&bytes).unwrap();
    assert_eq!(whole.tensor(odd.0).unwrap().data(), odd.2);
    let data = whole.tensor("wide").unwrap().data();
    assert_eq!(
        (data, (data.as_ptr().addr() - bytes.as_ptr().addr()) % 8),
        (wide.2, 0)
    );
}

#[test]
fn false_headers_are_refused() {
    let framed = |header: &[u8]| [&(header.len() as u64).to_le_bytes(), header].concat();
    let huge = br#"{"x":{"dtype":"U8","shape":[4000000000000],"data_offsets":[0,4000000000000]}}"#;
    let cases = [
        (vec![], "no header"),
        ((1u64 << 42).to_le_bytes().to_vec(), "longer than the file"),
        (framed(huge), "lists 4000000000000 bytes"),
        (
            framed(br#"{"x":{"dtype":"F32","shape":[2],"data_offsets":[0,0]}}"#),
            "damaged",
        ),
        (framed(&vec![b' '; 9 << 20]), "limit"),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    for (bytes, cause) in cases {
        fs::write(&file, bytes).unwrap();
        let error = TensorFile::open(&file).unwrap_err().to_string();
        assert!(error.contains(cause), "{error} lacks {cause}");
    }
}

#[test]
fn a_missing_tensor_is_named_with_those_present() {
    let file = TensorFile::open(sample("lenet.data.safetensors")).unwrap();
    let error = file.tensor("input").unwrap_err().to_string();
    assert_eq!(error, r#"no tensor "input"; the file has ["labels", "x"]"#);
}
