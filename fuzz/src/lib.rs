//! Generators and checks that the fuzz targets share.

pub mod files;
pub mod generate;
pub mod models;
pub mod planning;
pub mod pool;
pub mod tflite;

// The pool's oracle and its faulty store are those of its tests, and need only a part of the latter.
#[path = "../../tests/pool/model"]
mod model {
    pub mod calls;
    pub mod oracle;
    pub mod run;
    pub mod runtime_oracle;
    pub mod runtime_run;
    pub mod transfers;
}
#[expect(dead_code)]
#[path = "../../tests/pool/swap"]
mod swap {
    pub mod store;
}
