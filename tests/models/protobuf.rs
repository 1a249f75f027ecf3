//! Writes ONNX messages field by field, sharing nothing with the reader.

pub const F32: i64 = 1;
pub const I64: i64 = 7;

#[derive(Clone, Default)]
pub struct Message(pub Vec<u8>);

impl AsRef<[u8]> for Message {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Message {
    pub fn varint(mut self, mut value: u64) -> Self {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
        self
    }

    pub fn int(self, field: u64, value: i64) -> Self {
        self.varint(field << 3).varint(value as u64)
    }

    pub fn float(self, field: u64, value: f32) -> Self {
        self.varint(field << 3 | 5).then(value.to_le_bytes())
    }

    pub fn bytes(self, field: u64, bytes: impl AsRef<[u8]>) -> Self {
        let length = bytes.as_ref().len() as u64;
        self.varint(field << 3 | 2).varint(length).then(bytes)
    }

    pub fn each(self, field: u64, items: &[impl AsRef<[u8]>]) -> Self {
        items
            .iter()
            .fold(self, |message, item| message.bytes(field, item))
    }

    pub fn then(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.0.extend(bytes.as_ref());
        self
    }
}

pub fn message() -> Message {
    Message::default()
}

/// A tensor with no data yet.
pub fn tensor(name: &str, element: i64, dims: &[i64]) -> Message {
    let shaped = dims
        .iter()
        .fold(message(), |tensor, &dim| tensor.int(1, dim));
    shaped.int(2, element).bytes(8, name)
}

pub fn floats(name: &str, values: &[f32]) -> Message {
    tensor(name, F32, &[values.len() as i64]).bytes(9, bytemuck::cast_slice(values))
}

pub fn external(tensor: Message, keys: &[(&str, &str)]) -> Message {
    let entry = |&(key, value): &(&str, &str)| message().bytes(1, key).bytes(2, value);
    let entries: Vec<_> = keys.iter().map(entry).collect();
    tensor.each(13, &entries).int(14, 1)
}

/// A graph's input. Dimensions that are not numbers are symbols.
pub fn input(name: &str, element: i64, dims: &[&str]) -> Message {
    let dim = |text: &&str| match text.parse() {
        Ok(length) => message().int(1, length),
        Err(_) => message().bytes(2, text),
    };
    let shape = message().each(1, &dims.iter().map(dim).collect::<Vec<_>>());
    let ty = message().bytes(1, message().int(1, element).bytes(2, shape));
    named(name).bytes(2, ty)
}

/// An output, an attribute or a function with only its name.
pub fn named(name: &str) -> Message {
    message().bytes(1, name)
}

pub fn node(operator: &str, inputs: &[&str], outputs: &[&str]) -> Message {
    message()
        .each(1, inputs)
        .each(2, outputs)
        .bytes(4, operator)
}

pub fn branch(name: &str, graph: Message) -> Message {
    named(name).bytes(6, graph).int(20, 5)
}

pub fn graph(inputs: &[Message], weights: &[Message], nodes: &[Message], output: &str) -> Message {
    let body = message().each(1, nodes).bytes(2, "main").each(5, weights);
    body.each(11, inputs).bytes(12, named(output))
}

pub fn model_at(opset: i64, graph: Message) -> Message {
    message()
        .int(1, 10)
        .bytes(7, graph)
        .bytes(8, message().int(2, opset))
}

pub fn model(graph: Message) -> Message {
    model_at(20, graph)
}

/// A model whose output is its one weight, which must be called `w`.
pub fn holding(weight: Message) -> Message {
    model(graph(&[], &[weight], &[], "w"))
}
