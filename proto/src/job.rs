//! Jobs on the wire.

use bytes::Bytes as Buffer;
use gridcoop_model::{Array, Bytes, Cores, Input, Invalid, JobSpec, Output, Resources, Span, StoredFile};
use prost::Message;

use crate::{duration, optional, v1, wire_duration};

/// The bytes that are stored, hashed and assigned.
pub fn encode_spec(spec: &JobSpec) -> Buffer {
    v1::JobSpec::from(spec).encode_to_vec().into()
}

pub fn decode_spec(bytes: &[u8]) -> Result<JobSpec, Invalid> {
    v1::JobSpec::decode(bytes).map_err(|error| Invalid(format!("the job cannot be decoded: {error}")))?.try_into()
}

impl From<&JobSpec> for v1::JobSpec {
    fn from(spec: &JobSpec) -> Self {
        let input = |input: &Input| v1::Input {
            kind: Some(match input {
                Input::Stored(file) => v1::input::Kind::Stored(file.into()),
                Input::Folder(path) => v1::input::Kind::Folder(path.to_string()),
            }),
        };
        let output = |output: &Output| v1::Output { path: output.path.to_string(), target: output.target.clone() };
        Self {
            name: spec.name.clone(),
            executable: spec.executable.clone(),
            arguments: spec.arguments.clone(),
            environment: spec.environment.clone(),
            directory: spec.directory.as_ref().map(ToString::to_string),
            stdin: spec.stdin.as_ref().map(ToString::to_string),
            stdout: spec.stdout.as_ref().map(ToString::to_string),
            stderr: spec.stderr.as_ref().map(ToString::to_string),
            resources: Some((&spec.resources).into()),
            inputs: spec.inputs.iter().map(input).collect(),
            outputs: spec.outputs.iter().map(output).collect(),
            array: spec.array.as_ref().map(Into::into),
            bes: spec.bes.as_ref().map(ToString::to_string),
            private: spec.private,
            no_rerun: spec.no_rerun,
        }
    }
}

/// Checks each field's form. `JobSpec::validate` checks the whole, and is for the side that admits a job.
impl TryFrom<v1::JobSpec> for JobSpec {
    type Error = Invalid;

    fn try_from(spec: v1::JobSpec) -> Result<Self, Invalid> {
        let input = |input: v1::Input| match input.kind {
            Some(v1::input::Kind::Stored(file)) => file.try_into().map(Input::Stored),
            Some(v1::input::Kind::Folder(path)) => path.parse().map(Input::Folder),
            None => Err(Invalid("the job has a kind of input that this version does not know".into())),
        };
        let output = |output: v1::Output| Ok(Output { path: output.path.parse()?, target: output.target });
        Ok(Self {
            name: spec.name,
            executable: spec.executable,
            arguments: spec.arguments,
            environment: spec.environment,
            directory: optional(spec.directory)?,
            stdin: optional(spec.stdin)?,
            stdout: optional(spec.stdout)?,
            stderr: optional(spec.stderr)?,
            resources: spec.resources.unwrap_or_default().try_into()?,
            inputs: spec.inputs.into_iter().map(input).collect::<Result<_, _>>()?,
            outputs: spec.outputs.into_iter().map(output).collect::<Result<_, Invalid>>()?,
            array: spec.array.map(TryInto::try_into).transpose()?,
            bes: optional(spec.bes)?,
            private: spec.private,
            no_rerun: spec.no_rerun,
        })
    }
}

impl From<&Resources> for v1::Resources {
    fn from(resources: &Resources) -> Self {
        Self {
            cores: resources.cores.map(|cores| cores.0),
            nodes: resources.nodes,
            memory_bytes: resources.memory.map(|memory| memory.0),
            time: resources.time.map(wire_duration),
            gpus: resources.gpus,
            features: resources.features.iter().map(ToString::to_string).collect(),
        }
    }
}

impl TryFrom<v1::Resources> for Resources {
    type Error = Invalid;

    fn try_from(resources: v1::Resources) -> Result<Self, Invalid> {
        Ok(Self {
            cores: resources.cores.map(Cores),
            nodes: resources.nodes,
            memory: resources.memory_bytes.map(Bytes),
            time: resources.time.map(duration),
            gpus: resources.gpus,
            features: resources.features.iter().map(|name| name.parse()).collect::<Result<_, _>>()?,
        })
    }
}

impl From<&StoredFile> for v1::StoredFile {
    fn from(file: &StoredFile) -> Self {
        let v1::Blob { digest, size } = file.into();
        Self { path: file.path.to_string(), digest, size, executable: file.executable }
    }
}

impl From<&StoredFile> for v1::Blob {
    fn from(file: &StoredFile) -> Self {
        Self { digest: Buffer::copy_from_slice(&file.digest.0), size: file.size.0 }
    }
}

impl TryFrom<v1::StoredFile> for StoredFile {
    type Error = Invalid;

    fn try_from(file: v1::StoredFile) -> Result<Self, Invalid> {
        let digest = file.digest.as_ref().try_into()?;
        Ok(Self { path: file.path.parse()?, digest, size: Bytes(file.size), executable: file.executable })
    }
}

impl From<&Array> for v1::Array {
    fn from(array: &Array) -> Self {
        let span = |&Span { first, last, step }: &Span| v1::array::Span { first, last, step };
        Self { spans: array.spans().iter().map(span).collect(), max_live: array.max_live() }
    }
}

impl TryFrom<v1::Array> for Array {
    type Error = Invalid;

    fn try_from(array: v1::Array) -> Result<Self, Invalid> {
        let span = |v1::array::Span { first, last, step }| Span { first, last, step };
        Self::new(array.spans.into_iter().map(span).collect(), array.max_live)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use gridcoop_model::Digest;

    use super::*;

    #[test]
    fn every_field_of_a_job_survives_the_wire() {
        let file = StoredFile { path: "a".parse().unwrap(), digest: Digest([7; 32]), size: Bytes(3), executable: true };
        let spec = JobSpec {
            name: Some("n".into()),
            executable: "x".into(),
            arguments: vec![String::new(), "b".into()],
            environment: [("K".into(), "v".into())].into(),
            directory: "d".parse().ok(),
            stdin: "i".parse().ok(),
            stdout: "o".parse().ok(),
            stderr: "e".parse().ok(),
            resources: Resources {
                cores: Some(Cores(4)),
                nodes: Some(2),
                memory: Some(Bytes(5)),
                time: Some(Duration::from_secs(6)),
                gpus: Some(1),
                features: ["knl".parse().unwrap()].into(),
            },
            inputs: vec![Input::Stored(file), Input::Folder("f".parse().unwrap())],
            outputs: vec![Output { path: "r".parse().unwrap(), target: Some("file:r".into()) }],
            array: "1-9:2%3".parse().ok(),
            bes: "hill".parse().ok(),
            private: true,
            no_rerun: true,
        };
        assert_eq!(decode_spec(&encode_spec(&spec)), Ok(spec));
    }

    #[test]
    fn a_path_that_leaves_the_folder_does_not_decode() {
        let wire = v1::JobSpec { stdout: Some("../x".into()), ..Default::default() };
        assert!(JobSpec::try_from(wire).unwrap_err().0.contains("leaves the job's folder"));
    }
}
