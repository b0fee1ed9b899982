<?xml version="1.0" encoding="UTF-8"?>
<archive xmlns="http://rs.tdwg.org/dwc/text/" metadata="eml.xml">
{% for kind, rows in tables.items() %}
{% set part, key = ("core", "id") if loop.first else ("extension", "coreid") %}
  <{{ part }} rowType="http://rs.tdwg.org/dwc/terms/{{ kind }}" encoding="UTF-8" fieldsTerminatedBy="," linesTerminatedBy="{{ ending }}" fieldsEnclosedBy="&quot;" ignoreHeaderLines="1">
    <files><location>{{ kind.lower() }}.csv</location></files>
    <{{ key }} index="0"/>
  {% for term in rows.columns %}
    <field index="{{ loop.index0 }}" term="http://rs.tdwg.org/dwc/terms/{{ term }}"/>
  {% endfor %}
  </{{ part }}>
{% endfor %}
</archive>
