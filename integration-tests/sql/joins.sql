-- Keys of each type, with nulls and duplicates on both sides.
select b.id, o.id from big b join other o on b.k = o.k where b.id < 300;
select b.id, t.id from big b join tiny t on b.s = t.s;
select b.id, t.id from big b join tiny t on b.f = t.f;
select b.id, o.id from big b join other o on b.price = o.price;
select b.id, o.id from big b join other o on b.day = o.day and b.small = o.small;
select b.id, o.id from big b join other o on b.s = o.s and b.k = o.k;
select b.id, t.id from big b join tiny t on b.kind = t.kind and b.flag = t.flag and b.tiny = t.tiny;
select b.id, t.id from big b join tiny t on b.pair = t.pair and b.id < 50;
select b.id, t.id from big b join tiny t on b.k + 1 = t.small * 2;
select b.id, t.id from big b join tiny t on b.k is not distinct from t.k;
select b.id, o.id from big b join other o on b.id * 1000000007 = o.id * 1000000007;
-- Two columns of one table in one class of equal columns, and a cycle.
select b.id, t.id from big b join tiny t on b.k = t.k and b.id = t.k;
select count(*), sum(b.id) from big b, other o, tiny t where b.k = o.k and o.small = t.small and t.small = b.small;
select count(*) from big b, tiny t, tiny u where b.k = t.k and (t.small = 1 or u.small = 2);
-- The side that is kept is the small one, so it may not be broadcast.
select t.id, b.id from tiny t left join big b on t.id = b.k and b.small < 3;
select t.id, b.id from big b right join tiny t on t.id * 9 = b.k and b.price > t.price;
select b.id, t.s from big b left join tiny t on b.k = t.k;
select b.id, o.id from big b full join other o on b.id = o.k and b.small > o.small;
select b.k, count(*) from (select * from tiny) t full join big b on t.id = b.k group by b.k;
select o.k, count(*) from big b left join other o on b.id = o.k group by o.k;
select id from tiny t where exists (select 1 from big b where b.k = t.k and b.price > t.price + 90);
select id from tiny t where not exists (select 1 from big b where b.k = t.id * 9);
select id from big b where exists (select 1 from tiny t where b.k = t.k);
select id from big b where not exists (select 1 from tiny t where b.s = t.s and t.id <> b.small);
select id from tiny t where small = 1 or exists (select 1 from big b where b.k = t.id * 9);
select id from big b where small = 1 or exists (select 1 from tiny t where b.k = t.id);
-- NOT IN rests on facts about the whole subquery: any null, and any row.
select id from big where k not in (select k from other);
select id from big where k not in (select k from tiny where k is not null);
select id from big where k not in (select k from empty);
select id from tiny where k not in (select k + 100 from big where k is not null);
select id from big where f not in (select f from tiny where f > 3);
select id from big b where k not in (select k from tiny t where t.small = b.small);
select id, k not in (select k from tiny where id > 20) from other;
select id from other where (k, small) not in (select k, small from tiny);
-- No equal keys.
select count(*), sum(b.id * t.id) from big b cross join tiny t;
select o.id, t.id from other o join tiny t on o.price > t.price + 150;
select t.id, o.id from tiny t left join other o on o.price > t.price + 150;
select t.id, o.id from tiny t full join other o on o.price > t.price + 150;
select id from tiny t where not exists (select 1 from big b where b.price > t.price + 150);
-- Nothing on one side.
select b.id, e.id from big b join empty e on b.k = e.k;
select t.id, e.id from tiny t left join empty e on t.k = e.k;
select t.id, e.id from empty e full join tiny t on t.k = e.k;
-- Key filters pass through aggregates, unions and outer joins, and must change nothing.
select t.id, g.share from tiny t join (select k, 100 / count(*) as share from big group by k) g on g.k = t.k where t.id < 4;
select t.id, u.id from tiny t join (select id, k from big union all select id, k + 1 from other) u on u.k = t.k where t.id < 4;
select t.id, j.bid from tiny t join (select b.id as bid, o.k from big b left join other o on b.id = o.id) j on j.k = t.k where t.id < 4;
select t.id, l.id from tiny t join (select id, k from other order by id limit 100) l on l.k = t.k where t.id < 9;
select t.id, w.n from tiny t join (select k, row_number() over (order by id) as n from other) w on w.k = t.k where t.id < 4;
-- Keys that are equal without being the same bytes, or that nest.
select count(*) from (select (k - 3) * 0.0 as z from tiny) a join (select id * -0.0 as z from tiny) b on a.z = b.z;
select count(*) from (select [k, id % 3] as l from big) a join (select [k, id % 5] as l from other) b on a.l = b.l;
select count(*) from (select make_array(k * -0.0) as l from tiny) a join (select make_array(k * 0.0) as l from tiny) b on a.l = b.l;
select count(*) from (select arrow_cast(k, 'Decimal256(50, 2)') as d from big) a join (select arrow_cast(k, 'Decimal256(50, 2)') as d from tiny) b on a.d = b.d;
-- NOT IN is unknown for a row if a null in its scope could stand for its value.
select id from tiny t where (t.k, t.id) not in (select k, nullif(id % 7, 3) from other);
select id, t.k not in (select o.k from other o where o.id < t.id * 4) from tiny t;
select id, t.k in (select o.k from other o where o.id % 50 = t.id) from tiny t;
-- Both tables are in the order of `id`, so each task reads only a zone of the other side.
select b.id, o.s from big b join other o on b.id = o.id and b.small <> o.small;
select b.id, o.s from big b left join other o on b.id = o.id and o.k > 3;
select o.id, b.s from other o left join big b on b.id = o.id and b.k > 3;
select id from other o where exists (select 1 from big b where b.id = o.id and b.k <> o.k);
select id from big b where not exists (select 1 from other o where b.id = o.id and b.k > o.k);
select id from big b where small = 1 or exists (select 1 from other o where b.id = o.id and o.k > 9);
select b.id, count(*) from big b join (select id / 3 as third from other) o on b.id = o.third group by b.id;
select b.id, o.id from big b join (select id, nullif(id - id % 50, 100) as step from other) o on b.id = o.step;
select b.id, o.id from big b join (select id, 400 - id as back from other) o on b.id = o.back;
select o.id, b.id, t.id from other o, big b, big t where o.id = b.k and b.id = t.id and b.small < 9;
select b.id, u.id from big b join (select id from other union all select id + 7 from other) u on b.id = u.id;
select g.id, g.n, o.s from (select id, count(*) as n from big group by id) g left join other o on g.id = o.id;
select g.id, o.id from (select id from big group by rollup (id)) g left join other o on g.id = o.id;
select j.id, c.k from (select o.id from big b left join other o on b.id = o.id + 5) j left join big c on j.id = c.id;

-- Without equal keys, inequalities narrow the pairs that are tried.
select t.id, o.id from tiny t join other o on t.k < o.k;
select t.id, o.id from tiny t join other o on o.price + 90 <= t.price;
select t.id, o.id from tiny t left join other o on t.f >= o.f and t.f <= o.f and o.small = t.small + o.tiny % 2;
select t.id, o.id from tiny t full join other o on t.day between o.day and o.day + interval '2 days';
select t.id, o.id from tiny t right join other o on o.s > t.s and o.s < t.s || '1';
select count(*), sum(a.id - b.id) from other a join other b on a.k between b.k - 3 and b.k + 3;
select count(*), sum(a.id * b.id) from other a join big b on a.wide > b.wide;
select t.id, o.id from tiny t join other o on t.f * cast('inf' as double) < -(o.f * cast('inf' as double));
select id from other o where exists (select 1 from tiny t where t.k > o.k and t.small <> o.small);
select id from other o where not exists (select 1 from tiny t where t.moment < o.moment and t.small > o.small);
select id from tiny t where not exists (select 1 from other o where o.price > t.price + 150);
select id, exists (select 1 from tiny t where t.k > o.k) or flag from other o;
select t.id, o.id from (select * from tiny where id = 3) t join other o on t.id * 100 > o.id;
select t.id, o.id from (select id, k from tiny where k is null) t right join other o on t.k > o.k;
select t.id, e.id from tiny t left join empty e on t.k > e.k;
select t.id, o.id from tiny t join other o on o.price between t.price - t.small and t.price + t.k / 20;
select t.id, o.id from tiny t left join other o on t.day > o.day and t.f <= o.f and t.s >= o.s;

-- A left join below an inner join on its right side's column, on its left side's, and where nulls match.
select b.id, o.id, t.id from big b left join other o on b.id = o.id + 700 join tiny t on o.k = t.k;
select b.id, o.id, t.id from tiny t join (other o right join big b on b.id = o.id) on o.small = t.id;
select b.id, o.id, t.id, u.id from big b left join other o on b.id = o.id join tiny t on b.k = t.id join tiny u on o.small = u.id;
select b.id, o.id, t.id from big b left join other o on b.id = o.id join tiny t on b.k = t.id;
select count(*), count(o.id) from big b left join other o on b.id = o.id join tiny t on o.k is not distinct from t.k;
select count(*), count(o.id) from big b left join other o on b.id = o.id join tiny t on coalesce(o.k, 7) = t.k;
