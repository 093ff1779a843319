-- A published table needs a replica identity before a row can be updated or deleted.
ALTER TABLE service REPLICA IDENTITY FULL;
ALTER TABLE tasks REPLICA IDENTITY FULL;

-- ANALYZE copies sample values into pg_statistic, where they outlive their rows.
-- Setting a column's type deletes its statistics, needs no superuser and rewrites nothing.
ALTER TABLE service ALTER secret TYPE text, ALTER secret SET STATISTICS 0;
ALTER TABLE terms
    ALTER id TYPE text, ALTER id SET STATISTICS 0,
    ALTER roles TYPE text, ALTER roles SET STATISTICS 0,
    ALTER keys TYPE text, ALTER keys SET STATISTICS 0;
ALTER TABLE keys ALTER line TYPE text, ALTER line SET STATISTICS 0;
ALTER TABLE tokens ALTER name TYPE text, ALTER name SET STATISTICS 0, ALTER ops TYPE text, ALTER ops SET STATISTICS 0;
ALTER TABLE attempts ALTER address TYPE text, ALTER address SET STATISTICS 0;
ALTER TABLE runs ALTER id TYPE text, ALTER id SET STATISTICS 0, ALTER op TYPE text, ALTER op SET STATISTICS 0;
