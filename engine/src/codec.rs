//! Encodes plans: DataFusion's own forms, Ebbtide's operators, and the nodes that have no form.

mod mend;
mod zone;

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use bytes::Bytes;
use datafusion::common::{DataFusionError, Result, internal_datafusion_err, not_impl_err};
use datafusion::execution::{FunctionRegistry, TaskContext};
use datafusion::logical_expr::ScalarUDF;
use datafusion::physical_plan::materialized_cte::{
    MaterializedCteBuffer, MaterializedCteExec, MaterializedCteScanExec,
};
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::work_table::WorkTableExec;
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_proto_converter, physical_plan_to_bytes_with_proto_converter,
};
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr_with_converter;
use datafusion_proto::physical_plan::{
    PhysicalExtensionCodec, PhysicalPlanDecodeContext, PhysicalPlanNodeExt,
    PhysicalProtoConverterExtension,
};
use datafusion_proto::protobuf;
use prost::Message;

use crate::expr::{Expr, known_scalar};
use crate::ops::{Node, Plan, Predicate};
use crate::wire::node::Op;
use crate::{session, wire};

pub(crate) fn encode(plan: Plan) -> Result<Bytes> {
    physical_plan_to_bytes_with_proto_converter(plan, &Codec, &Converter)
}

pub(crate) fn decode(bytes: &[u8]) -> Result<Plan> {
    physical_plan_from_bytes_with_proto_converter(bytes, session::functions(), &Codec, &Converter)
}

fn encode_schema(schema: &Schema) -> Result<Bytes> {
    Ok(protobuf::Schema::try_from(schema)?.encode_to_vec().into())
}

fn decode_schema(bytes: &[u8]) -> Result<SchemaRef> {
    Ok(Arc::new(Schema::try_from(&wire::parse::<protobuf::Schema>(bytes)?)?))
}

#[derive(Debug)]
struct Codec;

impl PhysicalExtensionCodec for Codec {
    /// Asked for a function that has a time zone with it, which `zone` then applies.
    fn try_decode_udf(&self, name: &str, _: &[u8]) -> Result<Arc<ScalarUDF>> {
        session::functions().udf(name)
    }

    fn try_encode(
        &self,
        plan: Plan,
        buffer: &mut Vec<u8>,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<()> {
        let mut encoded =
            wire::Node { schema: encode_schema(&plan.schema())?, ..Default::default() };
        encoded.op = Some(if let Some(node) = plan.downcast_ref::<Node>() {
            encoded.source = encode_schema(&node.source)?;
            for Predicate { expr, columns, .. } in &node.predicates {
                let expr = converter.physical_expr_to_proto(expr, self)?.encode_to_vec().into();
                let columns = columns.iter().map(|&column| column as u32).collect();
                encoded.predicates.push(wire::node::Predicate { expr, columns });
            }
            node.op.clone()
        } else if let Some(it) = plan.downcast_ref::<RecursiveQueryExec>() {
            Op::Recursive(wire::Recursive { name: it.name().into(), distinct: it.is_distinct() })
        } else if let Some(it) = plan.downcast_ref::<WorkTableExec>() {
            Op::WorkTable(it.name().into())
        } else if let Some(it) = plan.downcast_ref::<MaterializedCteExec>() {
            Op::Materialize(it.buffer().id())
        } else if let Some(it) = plan.downcast_ref::<MaterializedCteScanExec>() {
            Op::Materialized(it.id())
        } else {
            return not_impl_err!("{} cannot run on a cluster", plan.name());
        });
        buffer.extend(encoded.encode_to_vec());
        Ok(())
    }

    fn try_decode(
        &self,
        bytes: &[u8],
        inputs: &[Plan],
        context: &TaskContext,
        converter: &dyn PhysicalProtoConverterExtension,
    ) -> Result<Plan> {
        let wire::Node { schema, source, predicates, op } = wire::parse(bytes)?;
        let (schema, source) = (decode_schema(&schema)?, decode_schema(&source)?);
        let op = op.ok_or_else(|| internal_datafusion_err!("a plan node of no kind"))?;
        Ok(match (op, inputs) {
            (Op::Recursive(it), [first, step]) => Arc::new(RecursiveQueryExec::try_new(
                it.name,
                schema,
                first.clone(),
                step.clone(),
                it.distinct,
            )?),
            (Op::WorkTable(name), []) => Arc::new(WorkTableExec::new(name, schema, None)?),
            (Op::Materialize(id), [body, rest]) => {
                let buffer = Arc::new(MaterializedCteBuffer::new(id, "cte"));
                Arc::new(MaterializedCteExec::new(body.clone(), rest.clone(), buffer))
            }
            (Op::Materialized(id), []) => {
                Arc::new(MaterializedCteScanExec::new(id, "cte", schema, 1))
            }
            (op, inputs) => {
                let predicates = predicates.into_iter().map(|predicate| {
                    let columns: Vec<_> = predicate.columns.iter().map(|&it| it as usize).collect();
                    let schema = Arc::new(source.project(&columns)?);
                    let context = PhysicalPlanDecodeContext::new(context, self);
                    let expr = wire::parse(predicate.expr)?;
                    let expr = converter.proto_to_physical_expr(&expr, &schema, &context)?;
                    Ok::<_, DataFusionError>(Predicate { expr, columns, schema })
                });
                let predicates = predicates.collect::<Result<_>>()?;
                Node::new(op, schema, inputs.to_vec()).testing(source, predicates).into()
            }
        })
    }
}

/// Writes each scalar subquery that has run as its value, and mends what encoding would lose.
struct Converter;

impl PhysicalProtoConverterExtension for Converter {
    fn physical_expr_to_proto(
        &self,
        expr: &Expr,
        codec: &dyn PhysicalExtensionCodec,
    ) -> Result<protobuf::PhysicalExprNode> {
        let expr = known_scalar(expr).unwrap_or_else(|| expr.clone());
        let expr = mend::wrap_half_float(expr)?;
        let mut proto = serialize_physical_expr_with_converter(&expr, codec, self)?;
        zone::attach(&expr, &mut proto);
        Ok(proto)
    }

    fn execution_plan_to_proto(
        &self,
        plan: &Plan,
        codec: &dyn PhysicalExtensionCodec,
    ) -> Result<protobuf::PhysicalPlanNode> {
        let mut proto = protobuf::PhysicalPlanNode::try_from_physical_plan_with_converter(
            plan.clone(),
            codec,
            self,
        )?;
        mend::count_empty_sets(plan, &mut proto);
        Ok(proto)
    }

    fn proto_to_execution_plan(
        &self,
        proto: &protobuf::PhysicalPlanNode,
        context: &PhysicalPlanDecodeContext<'_>,
    ) -> Result<Plan> {
        mend::restore_empty_sets(self.default_proto_to_execution_plan(proto, context)?, proto)
    }

    fn proto_to_physical_expr(
        &self,
        proto: &protobuf::PhysicalExprNode,
        schema: &Schema,
        context: &PhysicalPlanDecodeContext<'_>,
    ) -> Result<Expr> {
        let expr = self.default_proto_to_physical_expr(proto, schema, context)?;
        zone::restore(mend::unwrap_half_float(expr)?, proto)
    }
}
