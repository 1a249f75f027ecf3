//! Running and training models over planned arenas.
//!
//! A [`CompiledModel`] holds the weights and can be shared between threads. Each [`Execution`] of
//! it has its own bindings and arena.
//!
//! ```
//! use tenpool::exec::{CompiledModel, Loss, Optimizer, Options, Training};
//! use tenpool::graph::{Constant, Dim, GraphBuilder, Model, Node};
//! use tenpool::tensor::ElementType::F32;
//!
//! let graph = GraphBuilder::new("scale")
//!     .input("x", F32, [Dim::symbol("batch")])
//!     .weight("w", Constant::new(&[1], &[0.0f32])?)
//!     .node(Node::new("Mul", ["x", "w"], ["y"]))
//!     .output("y")
//!     .build()?;
//! let mut options = Options::default();
//! options.dims.insert("batch".into(), 2);
//! options.training = Some(Training::new(Loss::SquaredError, Optimizer::sgd(0.1)));
//! let model = CompiledModel::new(&Model::new(graph, [])?, &options)?;
//!
//! let mut execution = model.execution();
//! execution.bind_input(0, vec![1.0f32, 2.0])?;
//! execution.bind_labels(0, vec![3.0f32, 6.0])?;
//! for _ in 0..30 {
//!     execution.train_step()?;
//! }
//! assert!(execution.loss(0)? < 1e-9);
//!
//! let mut y = [0.0f32; 2];
//! execution.bind_output(0, &mut y[..])?;
//! execution.run()?;
//! assert!((y[1] - 6.0).abs() < 1e-4);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod binding;
mod compiled;
mod decoder;
mod error;
mod execution;
mod machine;
mod observer;
mod operands;
mod runner;
mod session;
mod shapes;
mod shared;
mod sharing;
pub(crate) mod state;
mod trace;

pub use binding::Binding;
pub use compiled::CompiledModel;
pub use decoder::Decoder;
pub use error::{Error, Slot};
pub use execution::Execution;
pub use observer::{Observer, Operation, Pass};
pub use trace::ChromeTrace;

pub use crate::compile::{Allow, CompileError, MemoryReport, NodeFault, Options, Training};
pub use crate::formula::{Loss, Optimizer, Reduction};
