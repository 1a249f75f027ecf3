//! A toy decoder with its own kernels serves requests of mixed lengths from one allocation.
//!
//! Prefill and decode are two graphs over the same weights and the same growing caches. Every
//! token's logits are compared, bit for bit, with those from a buffer for each value.
//!
//! Run with `cargo run --example decoder --no-default-features`.

mod kernels;
mod model;

use std::ops::Range;

use model::{Lengths, Model, Role, fill_weight};
use tenpool::planners::Auto;
use tenpool::pool::{
    Allocation, ErrorKind, Lifespan, Order, Pool, Request, Result, Size, TensorId,
};
use tenpool::tensor::ElementType::F32;

const MAXIMA: Lengths = Lengths {
    prompt: 128,
    context: 160,
};

struct Server<'a> {
    model: &'a Model,
    pool: Pool<'static>,
    /// By value.
    tensors: Vec<TensorId>,
}

impl<'a> Server<'a> {
    /// Requests every value at its maximum, and plans and allocates once.
    fn new(model: &'a Model) -> Result<Self> {
        let (mut pool, mut tensors) = (Pool::new(), Vec::new());
        for (index, value) in model.values.iter().enumerate() {
            let name = format!("value {index}");
            let request = Request::new(&name, &value.shape(MAXIMA), F32);
            tensors.push(pool.request(request.lifespan(match value.role {
                Role::Weight => Lifespan::INFERENCE,
                Role::Cache => Lifespan::MAX,
                Role::Activation => Lifespan::FORWARD,
            }))?);
        }
        for (order, step) in (0..).zip(&model.steps) {
            for &operand in step.inputs.iter().chain([&step.output]) {
                pool.add_orders(tensors[operand], [order])?;
            }
        }
        pool.set_graphs(&[0, model.decode.start as Order])?;

        let mut server = Self {
            model,
            pool,
            tensors,
        };
        let typical = [(1, 1), (16, 24), (64, 100)];
        let typical = typical.map(|(prompt, context)| server.sizes(Lengths { prompt, context }));
        let pool = &mut server.pool;
        pool.make_resizable(&typical)?;
        pool.finalize(&Auto, 0..=model.steps.len() as Order - 1)?;
        pool.allocate_with(Allocation::new().poison(true))?;
        for (index, value) in model.values.iter().enumerate() {
            if value.role == Role::Weight {
                fill_weight(index, pool.write(server.tensors[index])?);
            }
        }
        Ok(server)
    }

    fn sizes(&self, lengths: Lengths) -> Vec<Size> {
        let values = self.tensors.iter().zip(&self.model.values);
        let size = |(&tensor, value): (_, &model::Value)| Size::new(tensor, &value.shape(lengths));
        values.map(size).collect()
    }

    /// Returns the logits after the prompt, and after each of `more` tokens.
    fn serve(&mut self, prompt: &[f32], more: usize) -> Result<Vec<f32>> {
        let (model, mut logits) = (self.model, Vec::new());
        for (graph, lengths) in passes(model, prompt.len(), more) {
            self.pool.rewind();
            self.pool.resize(&self.sizes(lengths))?;
            if graph == model.prefill {
                self.pool.begin(0)?;
                let tokens = self.pool.write(self.tensors[model.prompt])?;
                tokens.copy_from_slice(prompt);
            }
            for order in graph {
                let step = &model.steps[order];
                let ([output], rest) = self
                    .pool
                    .lend(order as Order, [self.tensors[step.output]])?;
                let mut inputs: [&[f32]; 2] = [&[]; 2];
                for (slice, &input) in inputs.iter_mut().zip(&step.inputs) {
                    *slice = rest.read(self.tensors[input])?;
                }
                (step.kernel)(output.into_slice()?, &inputs);
            }
            logits.extend(self.pool.read::<f32>(self.tensors[model.logits])?);
        }
        Ok(logits)
    }

    /// The addresses of the weights and caches.
    fn addresses(&self) -> Result<Vec<*const u8>> {
        let values = self.tensors.iter().zip(&self.model.values);
        let lasting = values.filter(|(_, value)| value.role != Role::Activation);
        (lasting.map(|(&tensor, _)| Ok(self.pool.get(tensor)?.bytes().as_ptr()))).collect()
    }
}

/// The graphs that one request runs, each with its lengths.
fn passes(model: &Model, prompt: usize, more: usize) -> Vec<(Range<usize>, Lengths)> {
    let pass = |added| {
        let context = prompt + added;
        let graph = if added == 0 {
            &model.prefill
        } else {
            &model.decode
        };
        (graph.clone(), Lengths { prompt, context })
    };
    (0..=more).map(pass).collect()
}

fn with_separate_buffers(model: &Model, prompt: &[f32], more: usize) -> Vec<f32> {
    let (mut buffers, mut logits) = (vec![Vec::new(); model.values.len()], Vec::new());
    buffers[model.prompt] = prompt.to_vec();
    for (graph, lengths) in passes(model, prompt.len(), more) {
        for (index, (buffer, value)) in buffers.iter_mut().zip(&model.values).enumerate() {
            buffer.resize(value.shape(lengths).iter().product::<u64>() as usize, 0.0);
            if value.role == Role::Weight {
                fill_weight(index, buffer);
            }
        }
        for step in &model.steps[graph] {
            let mut output = std::mem::take(&mut buffers[step.output]);
            let inputs: Vec<_> = step.inputs.iter().map(|&at| &buffers[at][..]).collect();
            (step.kernel)(&mut output, &inputs);
            buffers[step.output] = output;
        }
        logits.extend(&buffers[model.logits]);
    }
    logits
}

fn main() -> Result<()> {
    let model = Model::new();
    let mut server = Server::new(&model)?;
    let addresses = server.addresses()?;
    println!("one allocation of {} bytes", server.pool.planned_bytes());

    for (length, more) in [(5, 8), (128, 32), (1, 3), (37, 0), (70, 12), (2, 20)] {
        let token = |at: usize| ((at * at + length) % kernels::VOCABULARY) as f32;
        let prompt: Vec<_> = (0..length).map(token).collect();
        let found = server.serve(&prompt, more)?;
        let expected = with_separate_buffers(&model, &prompt, more);
        assert!(expected.iter().all(|logit| logit.is_normal()));
        let bits = |logits: &[f32]| logits.iter().map(|x| x.to_bits()).collect::<Vec<_>>();
        assert_eq!(bits(&found), bits(&expected));
        assert_eq!(server.addresses()?, addresses);
        let used = server.pool.arenas()[0].present_bytes;
        println!("{length:3} tokens and {more:2} more: the same bits, in {used} bytes");

        let refusal = server.serve(&[0.0; MAXIMA.prompt + 1], 0).unwrap_err();
        assert!(matches!(refusal.kind(), ErrorKind::AboveMaximum { .. }));
    }
    Ok(())
}
