select * from big;
select 1 + 1, 'a', null;
select * from (values (1, 'a'), (2, null)) v(n, t) join tiny on n = id;
select sum(v) from generate_series(1, 100000) t(v);
select id, id as twin, k as again, k from tiny;
select 1 from big where small = 3;
select id, pair['y'], list[1] from other where cardinality(list) > 1;
select id, unnest(list) from other;
-- A test that can fail sees only the rows that its guard lets through.
select count(*) from big where case when small > 0 then 100 / small > 20 else false end;
select id, s, price from other
order by s desc nulls last, price, id;
select id, f from other
order by small + k, id desc;
select id, k from other
order by price desc nulls last, id limit 20 offset 15;
select id from other
order by id offset 1400;
select count(*) from (select id from big limit 50) l join tiny on true;
select count(*) from (select id from big where small = 2 limit 10 offset 5);
select id from big limit 0;
select l.id, t.id from (select id, k from other order by id desc limit 50) l join tiny t on l.k = t.k;
select k from big union all select small from tiny union all select count(*) from other union all select 5;
select k, s from big union select k, s from other;
select k from big intersect select k from tiny;
select k, flag from big except select k, flag from other;
select n, count(*) from (select max(id) as n from big union all select id from tiny) group by n;
select id from other where price > (select avg(price) from big) + (select max(small) from tiny);
select id, (select max(k) from empty), (select s from tiny where id = -1) from tiny;
select small, sum(price * (select count(*) from tiny)) from big group by small having count(*) > (select count(*) / 20 from other);
select id, sum(id + (select min(id) from big)) over (partition by small) from tiny;
select id, (select count(*) from big b where b.k = t.k) from tiny t;
select id from other where k = (select max(k) from big where small = (select min(small) from tiny));
with totals as (select k, sum(price) as total from big group by k)
select k from totals where total = (select max(total) from totals);
with totals as (select k, count(*) as n from big group by k)
select a.k, b.k from totals a join totals b on a.n = b.n and a.k < b.k;
with m as (select id, k from other where small < 4)
select count(*), sum(a.id) from m a join m b on a.k = b.k;
with recursive up(n, total) as (select 1, 0 union all select n + 1, total + n from up where n < 30)
select * from up;
with recursive walk(id, steps) as (
  select id, 0 from tiny where id < 4
  union select o.id, steps + 1 from walk join other o on o.k = walk.id where steps < 2)
select steps, count(*) from walk group by steps;
-- DataFusion's own encoding of a plan loses something of each of these.
select count(*) from generate_series(1, 10);
select count(*), sum(id) from big group by grouping sets (());
select count(*) from empty group by grouping sets ((), ());
select id from tiny where arrow_cast(small, 'Float16') in (arrow_cast(1, 'Float16'), arrow_cast(2, 'Float16'), arrow_cast(3, 'Float16'), arrow_cast(5, 'Float16'));
select id, (select max(arrow_cast(small, 'Float16')) from other) from tiny;
select arrow_cast(kind, 'Dictionary(Int32, Dictionary(Int32, Utf8))') from tiny;
-- Only the scan knows where a row came from.
select id, input_file_name(), file_row_index() from big where small = 3;
select id from big where file_row_index() % 700 = 1 and input_file_name() like '%b.parquet';

-- Sorts by keys of each width, and by text that differs late.
select id, flag, small from big
order by flag nulls first, small desc, id;
select id, wide, moment from big
order by k desc, wide, moment desc, id;
select id, s from big
order by s desc nulls last, price, id;
select id, f from big
order by f desc, day nulls first, id;
select id from big
order by repeat('padding ', 20) || s, id desc;
