//! Between text and a language model's tokens.

#[cfg(feature = "text")]
pub use with_tokenizer::Vocabulary;
#[cfg(not(feature = "text"))]
pub use without::Vocabulary;

#[cfg(feature = "text")]
mod with_tokenizer {
    use std::path::{Path, PathBuf};

    use tokenizers::Tokenizer;

    use crate::Failure;

    /// `tokenizer.json` does not say which special token ends a text, but its families agree on the names.
    const ENDS: [&str; 8] = [
        "<|endoftext|>",
        "<|end_of_text|>",
        "</s>",
        "<eos>",
        "<|im_end|>",
        "<|eot_id|>",
        "<|end|>",
        "<end_of_turn>",
    ];

    pub struct Vocabulary {
        path: PathBuf,
        tokenizer: Tokenizer,
    }

    impl Vocabulary {
        /// Hugging Face's repositories keep their models in a folder `onnx`, below the tokenizer.
        pub fn beside(model: &Path) -> Result<Self, Failure> {
            let own = model.with_file_name("tokenizer.json");
            let above = model
                .parent()
                .filter(|folder| folder.ends_with("onnx") && !own.exists());
            let path = above.map_or(own, |folder| folder.with_file_name("tokenizer.json"));
            let mut tokenizer =
                Tokenizer::from_file(&path).map_err(|error| Failure::in_file(&path, error))?;
            // A prompt that is too long is an error, never cut short.
            tokenizer
                .with_padding(None)
                .with_truncation(None)
                .map_err(|error| Failure::in_file(&path, error))?;
            Ok(Self { path, tokenizer })
        }

        pub fn encode(&self, text: &str) -> Result<Vec<u32>, Failure> {
            Ok(self
                .tokenizer
                .encode(text, true)
                .map_err(|error| Failure::in_file(&self.path, error))?
                .get_ids()
                .to_vec())
        }

        pub fn ends_text(&self, token: u32) -> bool {
            self.tokenizer
                .get_added_vocabulary()
                .get_added_tokens_decoder()
                .get(&token)
                .is_some_and(|added| added.special && ENDS.contains(&&*added.content))
        }

        /// What the tokens after the prompt add to the text that has been `shown`. A character
        /// may span several, and waits until it is whole.
        pub fn text_after(
            &self,
            tokens: &[u32],
            prompt: usize,
            shown: &str,
        ) -> Result<String, Failure> {
            // Whether a token starts with a space can depend on there being one before it.
            let decode = |tokens: &[u32]| {
                self.tokenizer
                    .decode(tokens, true)
                    .map_err(|error| Failure::in_file(&self.path, error))
            };
            let (before, all) = (decode(&tokens[..prompt])?, decode(tokens)?);
            let new = all.get(before.len() + shown.len()..).unwrap_or_default();
            Ok(new.trim_end_matches(char::REPLACEMENT_CHARACTER).to_owned())
        }
    }
}

#[cfg(not(feature = "text"))]
mod without {
    use crate::Failure;

    pub enum Vocabulary {}

    impl Vocabulary {
        pub fn beside(_: &std::path::Path) -> Result<Self, Failure> {
            Err(Failure::usage(
                "--prompt needs a build with the feature `text`; use --ids",
            ))
        }

        pub fn encode(&self, _: &str) -> Result<Vec<u32>, Failure> {
            match *self {}
        }

        pub fn ends_text(&self, _: u32) -> bool {
            match *self {}
        }

        pub fn text_after(&self, _: &[u32], _: usize, _: &str) -> Result<String, Failure> {
            match *self {}
        }
    }
}
