<?xml version="1.0" encoding="UTF-8"?>
<eml:eml xmlns:eml="https://eml.ecoinformatics.org/eml-2.2.0" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
    xsi:schemaLocation="https://eml.ecoinformatics.org/eml-2.2.0 https://rs.gbif.org/schema/eml-gbif-profile/1.3/eml.xsd"
    packageId="{{ id }}" system="http://gbif.org" scope="system" xml:lang="en">
  <dataset>
    <title>{{ title }}</title>
{% set party %}
{% if organisation %}
<organizationName>{{ organisation }}</organizationName>{% elif people %}
<individualName><surName>{{ people[0] }}</surName></individualName>{% else %}
<positionName>Surveyor</positionName>{% endif %}
{% endset %}
    <creator>{{ party }}</creator>
    <metadataProvider>{{ party }}</metadataProvider>
    <pubDate>{{ today }}</pubDate>
    <language>en</language>
    <abstract>
      <para>Animals counted in aerial imagery, with the ground that was looked at. Each animal is recorded once per survey. An absence means that none was seen in that event. Animals that could not be seen from the air are not allowed for. {{ about }}</para>
    </abstract>
{% if licence %}
    <intellectualRights>
      <para>This work is licensed under a <ulink url="http://creativecommons.org/{{ licence[1] }}/legalcode"><citetitle>{{ licence[0] }}</citetitle></ulink>.</para>
    </intellectualRights>
{% endif %}
    <coverage>
      <geographicCoverage>
        <geographicDescription>The bounds of the events' centres.</geographicDescription>
        <boundingCoordinates>
          <westBoundingCoordinate>{{ "%.7f" % bounds.decimalLongitude["min"] }}</westBoundingCoordinate>
          <eastBoundingCoordinate>{{ "%.7f" % bounds.decimalLongitude["max"] }}</eastBoundingCoordinate>
          <northBoundingCoordinate>{{ "%.7f" % bounds.decimalLatitude["max"] }}</northBoundingCoordinate>
          <southBoundingCoordinate>{{ "%.7f" % bounds.decimalLatitude["min"] }}</southBoundingCoordinate>
        </boundingCoordinates>
      </geographicCoverage>
{% if days %}
      <temporalCoverage>
        <rangeOfDates>
          <beginDate><calendarDate>{{ days[0] }}</calendarDate></beginDate>
          <endDate><calendarDate>{{ days[-1] }}</calendarDate></endDate>
        </rangeOfDates>
      </temporalCoverage>
{% endif %}
{% if taxa %}
      <taxonomicCoverage>
  {% for name in taxa %}
        <taxonomicClassification><taxonRankValue>{{ name }}</taxonRankValue></taxonomicClassification>
  {% endfor %}
      </taxonomicCoverage>
{% endif %}
    </coverage>
    <contact>{{ party }}</contact>
    <methods>
      <methodStep>
        <description>
          <para>{% if model %}Animals were found with the model {{ model }}{% else %}Animals were imported from earlier labels{% endif %}, and counted with Skyfauna {{ version }}. Those that a person accepted are marked verified. Times are the camera's, with no time zone.</para>
        </description>
      </methodStep>
    </methods>
  </dataset>
</eml:eml>
